// Package setup makes a machine record its coding agents, and takes that back.
//
// [Prepare] and [PrepareUndo] only read. They return a [Plan], which says what would change, and
// [Plan.Apply] does it, unless a file has changed meanwhile. [Inspect] says what is in place.
//
//	machine.go    the user's folders, the environment and the path of this program
//	plan.go       a plan, and applying it
//	prepare.go    planning a setup; home.go chooses the home, and undo.go plans the way back
//	handover.go   undoing one of several homes that share a file
//	hooks.go      putting hooks into an agent's settings and taking them out
//	command.go    recognising a hook that runs "anchorlog record"
//	document.go   editing JSON without touching the rest of its text
//	switches.go   settings that turn hooks off
//	service.go    the service that runs watch, for systemd.go, launchd.go and schtasks.go
//	running.go    whether a watch is running
//	ledger.go     what setup remembers of its changes
//	file.go       reading a file, and replacing it only if it is still the same
//	inspect.go    what status shows; recordable.go finds a home that cannot take records
package setup
