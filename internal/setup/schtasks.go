package setup

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// taskFormat turns off the defaults that would end the task after three days, or on battery power.
const taskFormat = `<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>Anchors the audit trail of coding agents. Written by "anchorlog setup".</Description>
  </RegistrationInfo>
  <Triggers>
    <LogonTrigger>
      <UserId>%[1]s</UserId>
    </LogonTrigger>
  </Triggers>
  <Principals>
    <Principal id="User">
      <UserId>%[1]s</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <RestartOnFailure>
      <Interval>PT1M</Interval>
      <Count>255</Count>
    </RestartOnFailure>
  </Settings>
  <Actions Context="User">
    <Exec>
      <Command>%[2]s</Command>
      <Arguments>%[3]s</Arguments>
    </Exec>
  </Actions>
</Task>
`

func (m *Machine) scheduledTask(tag string) (*service, error) {
	user, err := m.User()
	if err != nil {
		return nil, err
	}
	name := "anchorlog-watch-" + tag
	path := filepath.Join(m.ledgerFolder(), name+".xml")
	return &service{
		kind:   "scheduled task",
		name:   name,
		path:   path,
		define: func(command []string) ([]byte, error) { return defineTask(user.Username, command) },
		probe:  []string{"schtasks", "/Query"},
		checks: [][]string{{"schtasks", "/Query", "/TN", name}},
		start:  [][]string{{"schtasks", "/Create", "/TN", name, "/XML", path, "/F"}, {"schtasks", "/Run", "/TN", name}},
		stop:   [][]string{{"schtasks", "/End", "/TN", name}, {"schtasks", "/Delete", "/TN", name, "/F"}},

		mayHaveEnded: true,
	}, nil
}

func defineTask(user string, command []string) ([]byte, error) {
	words := make([]string, len(command))
	for i, word := range command {
		// The scheduler expands %NAME%, and has no way to escape that.
		if strings.Count(word, "%") > 1 {
			return nil, fmt.Errorf("a scheduled task would take a part of %s for a variable, since it has two %% signs", word)
		}
		// No path on Windows has a quote. Backslashes before the closing one are doubled, or they would escape it.
		trailing := strings.TrimPrefix(word, strings.TrimRight(word, `\`))
		words[i] = `"` + word + trailing + `"`
	}
	text := fmt.Sprintf(taskFormat, xmlText(user), xmlText(words[0]), xmlText(strings.Join(words[1:], " ")))
	return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
}
