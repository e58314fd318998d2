// Package policyfile makes policies and histories, and puts them into words.
//
// lines.go finds logs and witnesses in pasted text, and compose.go makes a policy of them.
// succeed.go makes a history (section 11 of the specification): it pins each log that stays
// (stay.go), ends each that leaves (leave.go, with mirror.go and witnesses.go), and writes
// the file (text.go). describe.go says what is in either kind of file.
package policyfile
