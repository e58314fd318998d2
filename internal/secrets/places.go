package secrets

import "strings"

// This file tells the name of a host or a container from a tool's, as in docker exec mysql mkdir -p/x.

// namesPlace reports whether a word says where the command after it is run.
func namesPlace(words []word, at int) bool {
	if at+1 == len(words) {
		return false
	}
	next := words[at+1]
	hasContainers := managesContainers(words[:at])
	for i := at - 1; i >= 0; i-- {
		switch name := programName(words[i].text); {
		case name == "ssh":
			isPort := strings.HasPrefix(next.text, "-p") && isNumber(next.text[len("-p"):]) && len(next.text) <= len("-p65535")
			return (!isOption(next) || isPort) && areOptions(words[i+1:at], "-b -c -D -E -e -F -i -J -L -l -m -o -p -R -S -W")
		case name == "exec" && hasContainers:
			isFollowed := !isOption(next) || isOneOf(next.text, "-- -c -n -it -ti")
			return isFollowed && areOptions(words[i+1:at], "-e --env --env-file -u --user -w --workdir -c --container -n --namespace")
		case name == "run" && hasContainers:
			// An image may be a tool, and take that tool's arguments.
			return takesFiles(next.text) && areOptions(words[i+1:at], "-e --env -u --user -w -v --volume -p --name --network")
		}
	}
	return false
}

func managesContainers(words []word) bool {
	for _, w := range words {
		if isOneOf(programName(w.text), "docker docker-compose podman podman-compose nerdctl kubectl oc lxc incus") {
			return true
		}
	}
	return false
}

// areOptions reports whether the words are all options, each with its value if it is one of those that take one.
func areOptions(words []word, withValue string) bool {
	at := 0
	for at < len(words) && isOption(words[at]) && words[at].text != "--" {
		if isOneOf(words[at].text, withValue) {
			at++
		}
		at++
	}
	return at == len(words)
}
