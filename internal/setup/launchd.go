package setup

import (
	"fmt"
	"path/filepath"
	"strings"
)

const plistFormat = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- Written by "anchorlog setup". -->
<plist version="1.0">
<dict>
	<key>Label</key>
	<string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>StandardErrorPath</key>
	<string>%s</string>
	<key>RunAtLoad</key>
	<true/>
	<key>KeepAlive</key>
	<true/>
	<key>ExitTimeOut</key>
	<integer>20</integer>
</dict>
</plist>
`

func (m *Machine) launchdAgent(tag string) (*service, error) {
	user, err := m.User()
	if err != nil {
		return nil, err
	}
	label := "anchorlog.watch." + tag
	domain := "gui/" + user.Uid
	path := filepath.Join(m.UserHome, "Library", "LaunchAgents", label+".plist")
	logFile := filepath.Join(m.UserHome, "Library", "Logs", label+".log")
	return &service{
		kind: "launchd agent",
		name: label,
		path: path,
		define: func(command []string) ([]byte, error) {
			var arguments strings.Builder
			for _, word := range command {
				fmt.Fprintf(&arguments, "\t\t<string>%s</string>\n", xmlText(word))
			}
			return fmt.Appendf(nil, plistFormat, label, arguments.String(), xmlText(logFile)), nil
		},
		probe:  []string{"launchctl", "print", domain},
		checks: [][]string{{"launchctl", "print", domain + "/" + label}},
		start:  [][]string{{"launchctl", "bootstrap", domain, path}},
		stop:   [][]string{{"launchctl", "bootout", domain + "/" + label}},
	}, nil
}
