package main

import "strings"

// schemaCases are for the schema of records (2.6, 2.7).
func (s suite) schemaCases() {
	s.recordsThatMeetTheSchema()
	s.recordsThatBreakTheSchema()
	s.redactedRecords()
}

// breaksSchema leaves the findings open, and fixes only their reason.
var breaksSchema = object{"ok": false, "exit": 1, "reason": "schema", "brokenAt": nil}

// recordsThatMeetTheSchema show what it allows.
func (s suite) recordsThatMeetTheSchema() {
	const actionTypes = "shell file_write file_read package_install mcp_tool_list mcp_tool_call mcp_tool_result network git"
	var nine []string
	for actionType := range strings.FieldsSeq(actionTypes) {
		nine = append(nine, decision(actionType))
	}
	s.addSchema("nine-action-types", "2.6", filesCase{
		about:  "A decision record of each type.",
		input:  home(link(nine...)),
		expect: verdict{holds, object{"records": 9}},
	})
	s.addSchema("other-members", "2.6", filesCase{
		about:  "An event record with a member that the schema does not name.",
		input:  home(chain(1, `"event"`, `"host":7,"event"`)),
		expect: verdict{holds},
	})
}

// recordsThatBreakTheSchema have one fault each, in a chain whose link and seal are right.
func (s suite) recordsThatBreakTheSchema() {
	shell := decision("shell")

	s.addSchema("not-json", "2.6 record-json", filesCase{
		about:  "A string lacks its quotes.",
		input:  home(link(replaceFirst(event(1), `"step"`, "step"))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("not-utf-8", "2.6 record-json", filesCase{
		about:  "A string is in Latin-1.",
		input:  home(link(replaceFirst(event(1), "step", "\xe9tape"))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("both-kinds", "2.6 record-kind", filesCase{
		about:  "A decision record also has an event.",
		input:  home(link(replaceFirst(shell, `"action":{`, `"event":"x","detail":{},"action":{`))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("member-missing", "2.6 record-members", filesCase{
		about:  "The action has no sessionId.",
		input:  home(link(replaceFirst(shell, `"sessionId":"one",`, ""))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("member-of-wrong-type", "2.6 record-members", filesCase{
		about:  "The payload is a string.",
		input:  home(link(replaceFirst(shell, `{"command":"ls"}`, `"ls"`))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("member-twice", "2.6 record-twice", filesCase{
		about:  "The decision is both deny and allow.",
		input:  home(link(replaceFirst(shell, `"action":"allow"`, `"action":"deny","action":"allow"`))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("version", "2.6 record-version", filesCase{
		about:  "v is 1.0.",
		input:  home(link(replaceFirst(event(1), `"v":1`, `"v":1.0`))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("ts-without-zone", "2.6 record-ts", filesCase{
		about:  "The ts has no zone.",
		input:  home(link(replaceFirst(event(1), `Z"`, `"`))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("ts-of-no-day", "2.6 record-ts", filesCase{
		about:  "The ts is on the 30th of February.",
		input:  home(link(replaceFirst(event(1), "08-02", "02-30"))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("tenth-action-type", "2.6 action-type", filesCase{
		about:  "The action's type is not one of the nine.",
		input:  home(link(decision("browser"))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("fifth-decision", "2.6 decision-action", filesCase{
		about:  "The decision is not one of the four.",
		input:  home(link(replaceFirst(shell, "allow", "warn"))),
		expect: verdict{breaksSchema},
	})
}

// redactedRecords have a digest in place of a secret.
func (s suite) redactedRecords() {
	digest := hexOf(mac(homeKey, "open sesame"))
	refs := `"redactionRefs":[{"path":"/command","hmac":"` + digest[:16] + `"}]`
	redacted := replaceFirst(decision("shell"), `"ls"`, `"login ***REDACTED***"`)
	redacted = replaceFirst(redacted,
		`"allow","reason":"harmless","findings":[]}`,
		`"redact","reason":"a password","findings":[],"redactions":[]},`+refs)

	s.addSchema("redacted", "2.7", filesCase{
		about:  "A redacted record with its digest.",
		input:  home(link(redacted)),
		expect: verdict{holds},
	})
	s.addSchema("redaction-path", "2.7 redaction-path", filesCase{
		about:  "The path does not start with a slash.",
		input:  home(link(replaceFirst(redacted, "/command", "command"))),
		expect: verdict{breaksSchema},
	})
	s.addSchema("redaction-digest-whole", "2.7 redaction-digest", filesCase{
		about:  "The digest has all 64 digits.",
		input:  home(link(replaceFirst(redacted, digest[:16], digest))),
		expect: verdict{breaksSchema},
	})
}
