package oatr

import (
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
		for _, substitution := range []string{"$(" + hidden + ")", "`" + hidden + "`", "<(" + hidden + ")", ";" + hidden + ";"} {
			texts = append(texts, strings.Replace(line, "»", "»"+substitution, 1), strings.Replace(line, "«", substitution+"«", 1))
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
