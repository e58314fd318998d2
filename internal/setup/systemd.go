package setup

import (
	"fmt"
	"path/filepath"
	"strings"
)

const unitFormat = `# Written by "anchorlog setup". To change it, use "systemctl --user edit".

[Unit]
Description=Anchor the audit trail of coding agents

[Service]
ExecStart=%s
# For ANCHORLOG_TOKEN, ANCHORLOG_WEBHOOK and ANCHORLOG_CA.
EnvironmentFile=-%%E/anchorlog/watch.env
Restart=on-failure
RestartSec=10
TimeoutStopSec=20
NoNewPrivileges=yes

[Install]
WantedBy=default.target
`

func (m *Machine) systemdUnit(tag string) *service {
	name := "anchorlog-watch-" + tag + ".service"
	systemctl := func(args ...string) []string { return append([]string{"systemctl", "--user"}, args...) }
	return &service{
		kind:   "systemd user unit",
		name:   name,
		path:   filepath.Join(m.configFolder(), "systemd", "user", name),
		define: defineUnit,
		probe:  systemctl("show", "--property=Version"),
		checks: [][]string{systemctl("is-enabled", name), systemctl("is-active", name)},
		start:  [][]string{systemctl("daemon-reload"), systemctl("enable", "--now", name)},
		stop:   [][]string{systemctl("disable", "--now", name)},
	}
}

func defineUnit(command []string) ([]byte, error) {
	if strings.ContainsAny(command[0], `"'\`) {
		return nil, fmt.Errorf("systemd runs no program whose path has a quote or a backslash, as %s does", command[0])
	}
	// systemd expands % everywhere, and $ in the arguments but not in the program's path.
	words := []string{`"` + strings.ReplaceAll(command[0], "%", "%%") + `"`}
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "$", "$$")
	for _, arg := range command[1:] {
		words = append(words, `"`+escaper.Replace(arg)+`"`)
	}
	return fmt.Appendf(nil, unitFormat, strings.Join(words, " ")), nil
}
