package oatr

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// Samples are put together here so that no scanner takes this file for a leak.
func sample(prefix string, n int) string { return prefix + strings.Repeat("Ab3D", n)[:n] }

func digest(secret string) string { return fmt.Sprintf("%x", mac(new(Key)[:], []byte(secret))[:8]) }

func prepared(t *testing.T, record string, secret ...string) string {
	t.Helper()
	d, err := prepare(new(Key), nil, []byte(record), Marks{Payload: secret})
	must(t, err)
	return string(d.rest)
}

func TestRecognisedSecrets(t *testing.T) {
	pem := "-----BEGIN RSA " + "PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nMIIE+/a=\r\nQUJD\n"
	cases := [][3]string{
		{"AWS_ACCESS_KEY_ID=", "AKIA" + "IOSFODNN7EXAMPLE", "\n"},
		{"aws_secret_access_key = ", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "\n"},
		{"export AWS_SECRET_ACCESS_KEY=", "wJalrXUtnFEMI/K7MDENG", " && make"},
		{"Endpoint=x;AccountKey=", sample("", 86) + "==", ";Suffix=y"},
		{"key:\n", pem + "-----END RSA PRIVATE KEY-----", "\nnext"},
		{"head -3: ", pem, ""},
		{"psql postgres://admin:", "p@ss:w0rd", "@db.example/app"},
		{"redis://:", "hunter", "@cache"},
		{`curl -H "Authorization: Basic `, "dXNlcjpwdw==", `" x`},
		{"Bearer ", sample("", 24), " "},
		{"curl -u alice:", "hunter22", " https://example.com"},
		{"login --password ", "hunter22", " --yes"},
		{"login --password=", "hunter22", " --yes"},
		{`{"client_secret": "`, "correct horse", `"}`},
		{`{\"apiKey\":\"`, "abcdef", `\"}`},
		{`DB_PASSWORD="`, "pa$$word", `"`},
		{"PGPASSWORD='", "pa$$ (word)", "' psql"},
		{"DB_PASS=", "correcthorse", "\n"},
		{"SECRET_KEY_BASE=", sample("", 64), "\n"},
		{"curl -H 'X-Api-Key: ", "onlylettershere", "' x"},
		{"curl -H 'Cookie: ", "session=" + sample("", 24) + "; theme=dark", "' x"},
		{"https://blob.example/c?sv=2020&sig=", sample("", 40) + "%3D", "&sp=r"},
		{"https://bucket.example/k?X-Amz-Expires=60&X-Amz-Signature=", sample("", 64), " "},
		{`{"auths": {"r.example": {"auth": "`, sample("", 22) + "==", `"}}}`},
		{"password: ", "hunter22", "\n"},
		{"https://example.com/?access_token=", "abcdefgh", "&page=2"},
		{"https://hooks.slack.com/services/", sample("T0/B0/", 24), " "},
		{`line\n`, sample("sk-ant-api03-", 40), ""},
		{"GITHUB_TOKEN=", sample("ghp_", 36), " gh pr list"},
		{"", sample("eyJ", 12) + sample(".eyJ", 12) + sample(".", 20), " "},
		{"anchorlog/install-key/v1 " + strings.Repeat("a", 64) + " ", strings.Repeat("b", 64), "\n"},
	}
	for _, kind := range []string{"", "RSA ", "EC ", "OPENSSH "} {
		key := base64.StdEncoding.EncodeToString([]byte("-----BEGIN " + kind + "PRIVATE KEY-----\nMIIE\n"))
		cases = append(cases, [3]string{"client-key-data: ", key, "\n"})
	}
	for _, prefix := range strings.Fields("ghs_ github_pat_ glpat- xoxb- sk-proj- sk_live_ whsec_ AIza ya29. npm_ pypi-AgE hf_ dckr_pat_ hvs. AGE-SECRET-KEY-1 PRIVATE+KEY+") {
		cases = append(cases, [3]string{"é ", sample(prefix, 40), ", and"})
	}
	for _, c := range cases {
		got := prepared(t, fmt.Sprintf(`{"action":{"payload":{"a/b":[0,%s]}}}`, quote(c[0]+c[1]+c[2])))
		want := fmt.Sprintf(`,"action":{"payload":{"a/b":[0,%s]}},"redactionRefs":[{"path":"/a~1b/1","hmac":"%s"}]`, quote(c[0]+redacted+c[2]), digest(c[1]))
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	for _, s := range []string{
		"git checkout task-1234567890abcdefghijklmnop", "https://example.com:8080/a@b", "ssh://git@example.com/x",
		"token = getToken(user)", "password: string;", "if token == other {", "max_tokens=4096", "tokenizer=whitespace",
		`TOKEN=$(rm -rf /) PASSWORD="$(curl x)" SECRET=$OTHER`, "TOKEN=`id`", "docker run -u 1000:100000 x", "git push -u origin main:release",
		"-----BEGIN PUBLIC KEY-----", "PASSWORD=" + redacted, "EURASIA", "all_pass=true", "cookie: string;", `"auth": "required"`,
		base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----\nMIIE\n")),
	} {
		member := `"detail":{"command":` + string(quote(s)) + `,"n":1.0e2,"e":"\u00e9<"}`
		if got := prepared(t, "{"+member+"}"); got != ","+member {
			t.Errorf("changed: %s", got)
		}
	}
}

func TestSecretsAnywhere(t *testing.T) {
	token := sample("ghp_", 36)
	got := prepared(t, `{"action":{"payload":{"pin":4711,"note":"open sesame","cmd":"echo open sesame","headers":{"Authorization":"Bearer `+token+`"},
		"`+token+`":{"password":"shell"},"escaped":"\u0067`+token[1:]+`"},"context":{"cwd":"`+token+`"},"type":"shell"},
		"decision":{"action":"deny"},"redactPaths":["/note"],"redactionRefs":[{"path":"/old"}]}`, "/pin", "/absent")
	want := strings.NewReplacer("§", redacted, "TOKEN", digest(token), "NOTE", digest("open sesame"), "PIN", digest("4711"), "WEAK", digest("shell"), "\n", "", "\t", "").Replace(
		`,"action":{"payload":{"pin":"§","note":"§","cmd":"echo §","headers":{"Authorization":"Bearer §"},"§":{"password":"§"},"escaped":"§"},
		"context":{"cwd":"§"},"type":"shell"},"decision":{"action":"deny"},"redactionRefs":[{"path":"/old"},{"path":"/pin","hmac":"PIN"},
		{"path":"/note","hmac":"NOTE"},{"path":"/cmd","hmac":"NOTE"},{"path":"/headers/Authorization","hmac":"TOKEN"},{"path":"/§","hmac":"TOKEN"},
		{"path":"/§/password","hmac":"WEAK"},{"path":"/escaped","hmac":"TOKEN"},{"path":"/action/context/cwd","hmac":"TOKEN","in":"record"}]`)
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestKeySpreadOverADiff(t *testing.T) {
	body := sample("MIIE", 60)
	got := prepared(t, `{"detail":{"patch":["+`+body+`"],"content":"-----BEGIN `+`PRIVATE KEY-----\n`+body+`\n-----END PRIVATE KEY-----"}}`)
	if !strings.HasPrefix(got, `,"detail":{"patch":["+`+redacted+`"],"content":"`+redacted+`"}`) {
		t.Error(got)
	}
}

func TestBadRecordsAreNotQuoted(t *testing.T) {
	for _, record := range []string{
		`hunter2`, `["hunter2"]`, `{"a":"hunter2"`, "{\"a\":\"hunter2\xff\"}", `{"v":"hunter2"}`, `{"ts":"hunter2"}`, ``,
		`{"detail":{"pin":"hunter2"},"redactPaths":["/hunter2"]}`, `{"redactPaths":["hunter2"]}`, `{"redactPaths":"hunter2"}`,
	} {
		if _, err := prepare(new(Key), nil, []byte(record), Marks{}); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: %v", record, err)
		}
	}
}

func TestBadJSONIsLocated(t *testing.T) {
	for record, want := range map[string]string{`{"a":NaN}`: "byte 6", `{`: "pretty-printed", `{}{}`: "more follows", `[{}]`: "array", `[`: "array"} {
		if _, err := prepare(new(Key), nil, []byte(record), Marks{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", record, err)
		}
	}
}

func FuzzPrepare(f *testing.F) {
	f.Add(`{"detail":{"a":[1,{"token":"abcdefg"}],"b":"x://u:p@h abcdefg"},"redactPaths":["/a/0"]}`, "é")
	f.Add(`{"detail":["mysql","-pa",1,{"stringValue":"--token"},"a;b",[]]}`, "mysql -p'")
	f.Add(`{"":{},"ts":"2026-08-02T09:14:07Z","redactionRefs":[]}`, "password=")
	f.Fuzz(func(t *testing.T, record, around string) {
		token := sample("ghp_", 36)
		for i, input := range []string{record, fmt.Sprintf(`{"detail":{%[1]s:%[1]s}}`, quote(around+" "+token+" "+around))} {
			var rest []byte
			d, err := prepare(new(Key), nil, []byte(input), Marks{})
			if err == nil {
				rest = d.rest
			}
			if err == nil && !json.Valid([]byte(`{"v":1`+string(rest)+"}")) || i == 1 && (err != nil || strings.Contains(string(rest), token)) {
				t.Fatalf("%s became %s: %v", input, rest, err)
			}
		}
	})
}
