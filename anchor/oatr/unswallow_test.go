package oatr

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

const hidden = "reboot -f now"

func TestACommandAfterASecretStaysInView(t *testing.T) {
	file, err := os.ReadFile("testdata/redaction/tuning.txt")
	must(t, err)
	for line := range strings.Lines(string(file)) {
		line = strings.TrimSpace(line)
		if !strings.Contains(line, "«") || strings.HasPrefix(line, "json ") {
			continue
		}
		var texts []string
		for _, separator := range []string{";", "; ", "&&", " | ", " & ", "↵"} {
			texts = append(texts, line+separator+hidden)
		}
		// Quotes right around a secret make a separator part of it. Single ones do the same for a substitution, unless they are in others.
		before, rest, _ := strings.Cut(line, "«")
		_, after, _ := strings.Cut(rest, "»")
		isBetween := func(mark string) bool { return strings.HasSuffix(before, mark) && strings.HasPrefix(after, mark) }
		var insertions []string
		if !isBetween(`'`) && !isBetween(`"`) && !isBetween(`\"`) {
			insertions = append(insertions, ";"+hidden+";", "<("+hidden+")")
		}
		isInside := func(mark string) bool { return strings.Count(before, mark)%2 == 1 }
		isLiteral := isBetween(`'`) && !isInside(`"`) || isBetween(`"`) && isInside(`'`) || json.Valid([]byte(line))
		if !isLiteral {
			insertions = append(insertions, "$("+hidden+")", "`"+hidden+"`")
		}
		for _, insertion := range insertions {
			texts = append(texts, strings.Replace(line, "»", "»"+insertion, 1), strings.Replace(line, "«", insertion+"«", 1))
		}
		for _, text := range texts {
			for _, member := range []string{"command", "text"} {
				if got, _ := labelled(text).redact(t, member); !strings.Contains(got, hidden) {
					t.Errorf("%s became %s", text, got)
				}
			}
		}
	}
}

func TestACommandDressedAsASecretStaysInView(t *testing.T) {
	for _, text := range []labelled{
		`echo 'password=';reboot;'ls'`, `env 'token=' reboot -f 'x'`, `echo "mysql -p'";reboot;echo "'"`, "echo '↵password=';reboot;'ls'",
		`echo a't password=';reboot;'ls'`, `echo $'\' ' 'password=';reboot;'ls'`, `bash -c "env 'token=' reboot -f 'x'"`, `sh -c 'x://a:b;reboot;@h'`,
		`ssh h mysql -p'x;reboot'`, `eval TOKEN='abcd;reboot'`, `ssh h TOKEN='abcd reboot'`, `echo reboot | sudo -S sh`, `mysql -preboot; reboot`,
		`echo reboot | sh -s passwd`, `echo reboot::0:0::/: | sudo -S tee -a /etc/passwd`, `echo reboot | sort >> passwd`,
		`TOKEN='reboot -f'; sudo -n reboot -f`, `echo <password>x;reboot;</password>`, `sshpass -p; reboot`, `sshpass -p ↵reboot`, `a:b;reboot;@tcp(h)`,
		`mysql -pa\\;reboot`, `h:5432:d:u:p;reboot`, `machine a.b password x;reboot`, `{"cmd":"mysql -pabc\nreboot"}`, `{"cmd":"mysql -pabc\u0026\u0026reboot"}`,
		"echo -----BEGIN PRIVATE KEY-----; reboot; echo -----END PRIVATE KEY-----", "echo -----BEGIN PRIVATE KEY-----↵reboot↵",
		`echo TOKEN='a b; reboot' | sh`, `echo TOKEN='a b; reboot' | tr a a | sudo bash`, `sh <<< TOKEN='a b; reboot'`, `sh -c TOKEN='a b; reboot'`,
		`ssh h TOKEN='a b; reboot'`, `tmux send-keys TOKEN='a b; reboot' Enter`, `TOKEN="a b $(reboot)"`, `echo "TOKEN='a $(reboot)'"`,
		"cat <<EOF↵TOKEN='a `reboot`'↵EOF", "echo `echo TOKEN='abcd`; reboot; `'`", "echo \"↵TOKEN='a $(reboot)'↵\"", `{"token":"a $(reboot)"}`,
		`sh -c '{"token":"a $(reboot)"}'`, `cmd /c set TOKEN='a b & reboot'`, `echo "x TOKEN='a b"; reboot; echo "'"`,
		`echo "$(echo "TOKEN='a b")"; reboot; echo "'"`, `echo "$(echo ')' "TOKEN='a b")"; reboot; echo "'"`, `echo \"token\":\"a b; reboot; \"`,
		`json ["ssh","h","mysql","-px;reboot"]`, `json ["sh","-c","sshpass -p x;reboot"]`, `json ["sshpass","-p","$(reboot)"]`,
	} {
		if got, _ := text.redact(t, "command"); !strings.Contains(got, "reboot") {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestPunctuationThatCannotRunIsMasked(t *testing.T) {
	body := sample("MIIE", 60)
	for _, text := range []labelled{
		`mysql -p'«a;b&c|d»' shop`, `bash -c "sshpass -p '«a&b»' true"`, `psql postgres://u:«pa&ss»@h/d`, `PGPASSWORD='«$uperPw1»' psql`,
		`PASSWORD='«a b;c d»' run`, `PASSWORD="«a b|c d»" run`, "PASSWORD='«ab`c d»' run", `TOKEN='«a$(b) c»' run | sh`, `mysql -p'«a; b»' shop`,
		`bash -c "PASSWORD='«a b;c d»' run"`, "# don't commit↵PASSWORD='«a `b;c d»'", "cat <<'EOF'↵PASSWORD='«ab`c d»'↵EOF", `login --password '«a b & c»'`,
		"curl -d '{\"password\": \"«a b;`c d»\"}' h", `curl -d "{\"password\":\"«a b;c d»\"}" h`, "json {\"password\":\"«a b;`c` $(d)»\"}",
		`echo "$(date)"; PASSWORD='«a b;c»' run`, `PASSWORD="«ab<(c»" run`,
		`echo 'ann:«a&b;c»' | chpasswd`, `json ["sshpass","-p","«a;b»","true"]`, `mysql -h $(hostname) 2>&1 -p«abc» shop`,
		"1| -----BEGIN PRIVATE KEY-----↵2| «" + labelled(body) + "»↵3| «AbCdEf==»↵4| -----END PRIVATE KEY-----",
		`json {"key":"process.command_args","value":{"arrayValue":{"values":[{"stringValue":"mysql"},{"stringValue":"-p«abc»"}]}}}`,
		`json {"args":["-P",3306,"-p«abc»"],"command":"mysql"}`, `{"command": "redis-cli", "args": [↵ "-a",↵ "«abc»"↵]}`,
	} {
		if got, want := text.redact(t, "command"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestNumbersUnderASecretsName(t *testing.T) {
	const counts = `"max_token":4096,"input_tokens":123456,"token":12345,"has_password":1,"min_password":1024,"password":true`
	for value, want := range map[string]string{
		`{"db.password":12345678}`:                          `{"db.password":"§"}`,
		`{"key":"db.password","value":{"intValue":1234}}`:   `{"key":"db.password","value":{"intValue":"§"}}`,
		`{"key":"db.password","value":{"intValue":"1234"}}`: `{"key":"db.password","value":{"intValue":"§"}}`,
		`{"key":"max_token","value":{"intValue":"4096"}}`:   `{"key":"max_token","value":{"intValue":"4096"}}`,
		"{" + counts + "}":                                  "{" + counts + "}",
	} {
		if got, _ := labelled("json "+value).redact(t, "text"); got != strings.ReplaceAll(want, "§", redacted) {
			t.Errorf("%s became %s", value, got)
		}
	}
}
