// Package report shows the result of an audit to people: as text, as CSV, or as one HTML page.
// It judges nothing. Every verdict in it comes from package audit or package fleet.
//
//   - text.go and summary.go: the text of one audit. The other forms reuse its sentences.
//   - fleet_text.go and fleet_csv.go: the table of a text roster's fleet.
//   - machines*.go and page_machines.go: every form of the report on a fleet with an anchored roster.
//   - entries.go: the list of such a fleet's entries.
//   - page.go, page_audit.go and page_fleet.go: the HTML page, with page.tmpl and page.css.
//   - timeline.go: the page's chart. terms.go: its glossary.
//   - reasons.go, words.go and fleet_words.go: the page's sentences for a reader who is no engineer.
//
// A new reason for a finding needs an entry in reasons.go, which a test demands.
package report
