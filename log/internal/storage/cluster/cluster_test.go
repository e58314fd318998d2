package cluster

import (
	"strings"
	"testing"
	"time"
)

func TestClusterBucketURLs(t *testing.T) {
	for text, want := range map[string]string{
		"s3://logs":                     " logs",
		"S3://a.b-c/":                   " a.b-c",
		"https://store.example/logs/":   "https://store.example logs",
		"http://[::1]:9000/logs":        "http://[::1]:9000 logs",
		"s3://logs/prefix":              "",
		"s3://":                         "",
		"logs":                          "",
		"ftp://store.example/logs":      "",
		"https://store.example":         "",
		"https://store.example/a/logs":  "",
		"https://store.example/logs?x":  "",
		"https://k:secret@host/logs":    "",
		"user:secret@tcp(host:3306)/db": "",
	} {
		endpoint, name, err := parseBucketURL(text)
		if err == nil && endpoint+" "+name != want || err != nil && (want != "" || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%s gives %q, %q, %v; want %q", text, endpoint, name, err, want)
		}
	}
}

var malformedDSNs = []string{
	"user:secret/db", "user:secret@host:3306/db", "mysql://user:secret@host/db", "mysql://user:secret@tcp(host)/db",
	"user:secret@tcp(host)", "user:secret@tcp(host)/", "user:/secret@tcp(host)", "user:secret@tcp(host)/db?timeout=secret",
}

func TestClusterDSNs(t *testing.T) {
	for _, dsn := range malformedDSNs {
		if _, err := parseDSN(dsn); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", dsn, err)
		}
	}
	c, err := parseDSN("user:a:b@c/d@tcp(host)/db?timeout=1s&wait_timeout=99")
	if err != nil {
		t.Fatal(err)
	}
	if c.Passwd != "a:b@c/d" || c.Timeout != time.Second || c.Params["wait_timeout"] != "99" || c.ReadTimeout != queryTimeout {
		t.Errorf("got %+v", c)
	}
}

// What Tessera is given must lead where what the user gave does.
func FuzzDSN(f *testing.F) {
	for _, dsn := range append(malformedDSNs, "user:a@b@unix(/run/db)/db?tls=true", "user@tcp(host)/db?strict=true") {
		f.Add(dsn)
	}
	f.Fuzz(func(t *testing.T, dsn string) {
		c, err := parseDSN(dsn)
		if err != nil || c.User == "" {
			return
		}
		if again, err := parseDSN(c.FormatDSN()); err == nil && (again.Passwd != c.Passwd || again.DBName != c.DBName) {
			t.Errorf("%q becomes %q", dsn, c.FormatDSN())
		}
	})
}

func FuzzBucketURL(f *testing.F) {
	f.Add("s3://logs")
	f.Add("https://k:secret@store.example:9000/logs/")
	f.Fuzz(func(t *testing.T, text string) {
		if endpoint, name, err := parseBucketURL(text); err == nil && (strings.ContainsAny(endpoint+name, "@?#") || strings.Contains(name, "/")) {
			t.Errorf("%q gives %q and %q", text, endpoint, name)
		}
	})
}
