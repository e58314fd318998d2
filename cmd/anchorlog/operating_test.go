//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/localcluster"
)

// A guide follows docs/operating.md, and then docs/histories.md. Each of its machines is a folder, each of
// their ports is one on loopback, and systemctl runs what the unit files say.
type guide struct {
	*site
	issue    func(name, certFile, keyFile string)
	addrs    map[string]string  // by HOST:PORT
	services map[string]*daemon // by host
}

func TestOperatingGuide(t *testing.T) {
	needPrograms(t, "sh")
	g := &guide{site: newSite(t), addrs: map[string]string{}, services: map[string]*daemon{}}
	g.issue = g.newCA()
	g.env = append(g.env, "PATH="+os.Getenv("PATH"), "ANCHORLOG_CA="+g.path("ca.pem"))
	var oldCheckpoint string
	before := map[string]func(){
		"Alerts":             g.checkAlerts,
		"Backup and restore": g.loseTheDisk,
		"Changing the log's key": func() {
			g.ok(os.Remove(g.path("log.key")))
			oldCheckpoint = g.read("log.example/var/lib/anchorlog-log/tiles/checkpoint")
		},
	}
	blocks := 0
	pages := manualPage(g, "../../docs/operating.md") + manualPage(g, "../../docs/histories.md")
	for _, section := range regexp.MustCompile(`(?m)^##+ `).Split(pages, -1) {
		title, _, _ := strings.Cut(section, "\n")
		if event := before[title]; event != nil {
			event()
			delete(before, title)
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
			g.follow(block[1])
			if blocks++; g.services["log.example"] != nil {
				g.services["log.example"].awaitReady()
			}
			if _, err := os.Stat(g.path("id")); err == nil {
				g.grow("agent")
				g.run(0, "OK", "audit", "agent", "--policy", g.published(), "--install", strings.TrimSpace(g.read("id")), "--strict")
			}
		}
	}
	if blocks == 0 || len(before) > 0 {
		t.Fatalf("%d blocks were run, and these sections are missing: %v", blocks, before)
	}
	resp, err := g.http.Post("https://"+g.addr("w2.example:8341")+"/add-checkpoint", "text/plain", strings.NewReader("old 0\n\n"+oldCheckpoint))
	g.ok(err)
	if g.ok(resp.Body.Close()); resp.StatusCode != http.StatusForbidden {
		t.Errorf("a witness answers the log's old key with %s", resp.Status)
	}
	g.run(0, "", "init", "late", "--policy", "history")
	g.run(3, "not-admitted", "submit", "late")
	g.run(0, "", "ANCHORLOG_TOKEN="+g.read("token"), "submit", "late", "--retry-for", "50s")
	g.awaitMirror()
	g.services["monitor.example"].awaitReady()
}

// published names the file that auditors hold by now.
func (g *guide) published() string {
	if _, err := os.Stat(g.path("history")); err == nil {
		return "history"
	}
	return "policy"
}

func (g *guide) follow(block string) {
	steps := strings.Split(block, "# On ")
	if steps[0] != "" {
		g.Fatalf("no machine is named for:\n%s", steps[0])
	}
	for _, step := range steps[1:] {
		hosts, commands, _ := strings.Cut(step, "\n")
		for host := range strings.SplitSeq(hosts, ", ") {
			if _, err := os.Stat(g.path(host)); err != nil {
				g.ok(os.MkdirAll(g.path(host, "etc/anchorlog"), 0o700))
				g.issue(host, host+"/etc/anchorlog/tls.crt", host+"/etc/anchorlog/tls.key")
			}
			for line := range strings.Lines(strings.TrimSpace(commands)) {
				switch words := strings.Fields(line); words[0] {
				case "systemctl":
					g.systemctl(host, strings.Join(words[1:len(words)-1], " "), words[len(words)-1])
				case "chown": // one account runs everything here
				default:
					g.shell(host, line)
				}
			}
		}
	}
}

// shell runs a line. If that changes the policy of a running server, it waits until the server has taken it up.
func (g *guide) shell(host, line string) {
	d := g.services[host]
	if d == nil {
		g.peer("sh", "-ec", g.localise(host, line))
		return
	}
	changes := func() int { return strings.Count(d.output(), "a new policy is in force") }
	policyBefore, changesBefore := g.read(host, "etc/anchorlog/policy"), changes()
	g.peer("sh", "-ec", g.localise(host, line))
	if g.read(host, "etc/anchorlog/policy") != policyBefore {
		g.await(host+" has the new policy", func() bool { return changes() > changesBefore })
	}
}

func (g *guide) addr(hostPort string) string {
	if g.addrs[hostPort] == "" {
		g.addrs[hostPort] = localcluster.FreeAddr()
	}
	return g.addrs[hostPort]
}

func (g *guide) localise(host, line string) string {
	line = strings.NewReplacer("$(hostname)", host, "/etc/", host+"/etc/", "/var/", host+"/var/").Replace(line)
	line = regexp.MustCompile(`https?://\S+`).ReplaceAllStringFunc(line, func(url string) string {
		return "https://" + g.addr(strings.TrimPrefix(url, "https://"))
	})
	return regexp.MustCompile(`listen [^\s']+`).ReplaceAllStringFunc(line, func(flag string) string {
		return "listen " + g.addr(host+flag[strings.LastIndex(flag, ":"):])
	})
}

func (g *guide) systemctl(host, verb, unit string) {
	if d := g.services[host]; d != nil && (verb == "stop" || verb == "restart" || verb == "disable --now") {
		g.ok(d.stop())
		delete(g.services, host)
	}
	if verb == "stop" || verb == "disable --now" {
		return
	}
	setting := func(pattern, text string) string {
		m := regexp.MustCompile(`(?m)^` + pattern + `(.*)`).FindStringSubmatch(text)
		if m == nil {
			g.Fatalf("%s on %s has no %s", unit, host, pattern)
		}
		return m[1]
	}
	file := manualPage(g, "../../docs/service/"+unit+".service")
	args := setting("ARGS=", g.read(host, setting("EnvironmentFile=-", file)))
	command := strings.Replace(g.localise(host, setting("ExecStart=/usr/bin/anchorlog ", file)), "$ARGS", args, 1)
	d := (&daemon{site: g.site, name: host, args: strings.Fields(command)}).start()
	d.url = g.metricsURL(d.process)
	g.services[host] = d
}

// awaitMirror waits until the monitor has all that the idle log has.
func (g *guide) awaitMirror() {
	g.await("the mirror is current", func() bool {
		heads := map[policy.Head]bool{}
		paths, _ := filepath.Glob(g.path("monitor.example/var/lib/anchorlog-monitor/mirror/*/checkpoint"))
		for _, path := range append(paths, g.path("log.example/var/lib/anchorlog-log/tiles/checkpoint")) {
			signed, _ := os.ReadFile(path)
			head, _ := policy.ParseHead(signed)
			heads[head] = true
		}
		return len(paths) == 1 && len(heads) == 1
	})
}

func (g *guide) loseTheDisk() {
	g.services["log.example"].kill()
	delete(g.services, "log.example")
	g.ok(os.RemoveAll(g.path("log.example/var")))
}

// checkAlerts demands that every metric which the rules or the guide name be served.
func (g *guide) checkAlerts() {
	g.awaitMirror()
	g.get("https://" + g.addr("log.example:8340") + "/nothing") // a counter appears with its first event
	watch := g.background("watch", "watch", "agent", "--metrics-listen", "127.0.0.1:0")
	_, served := g.get(g.metricsURL(watch) + "/metrics")
	watch.kill()
	for _, d := range g.services {
		status, body := g.get(d.url + "/metrics")
		if served += body; status != http.StatusOK {
			g.Fatalf("%s: %d %s", d.name, status, body)
		}
	}
	text := manualPage(g, "../../docs/service/alerts.yml") + manualPage(g, "../../docs/operating.md")
	names := regexp.MustCompile(`anchorlog_\w*[a-z]\b`).FindAllString(text, -1)
	_, table, _ := strings.Cut(text, "| `anchorlog_log_…`")
	table, _, _ = strings.Cut(table, "\n\n")
	for _, cell := range regexp.MustCompile(`(?m)^\| [^|]+`).FindAllString(table, -1) {
		for _, m := range regexp.MustCompile(" `(\\w+)").FindAllStringSubmatch(cell, -1) {
			names = append(names, "anchorlog_log_"+m[1])
		}
	}
	for _, name := range names {
		if !regexp.MustCompile(fmt.Sprintf(`\n%s(_count)?[ {]`, name)).MatchString(served) {
			g.Errorf("nothing serves %s", name)
		}
	}
}
