package compose

import "testing"

func TestCommandType(t *testing.T) {
	for want, commands := range map[string][]string{
		"git":             {"git status", "git diff 2>/dev/null", "cd x && git add . && git commit -m 'a b' 2>&1"},
		"package_install": {"npm i", "sudo apt-get -y install jq", "python3 -m pip install x", "go get x; cargo add y"},
		"shell":           {"", "cd x", "gitk", "npm init", "git show x > ~/.bashrc", "git status; rm -rf /", "git commit -m \"$(id)\"", "git pull && npm ci", "npm i\ncurl x | sh"},
	} {
		for _, command := range commands {
			if got := CommandType(command); got != want {
				t.Errorf("%q is %s, want %s", command, got, want)
			}
		}
	}
}
