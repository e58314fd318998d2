package audit

import "github.com/anchorlog/anchorlog/internal/roster"

// A RosterLine binds an install to its owner and, optionally, to its evidence. It has three fields:
//
//	ID    anchor.ID
//	Label string // the owner's name, which is a stranger's text; several lines may share one
//	Path  string // empty if the line has none; a relative one has been joined to the roster's folder
type RosterLine roster.Line

// ReadRoster reads a roster, which has a line "ID LABEL [PATH]" for each install.
// A label with spaces needs double quotes. An id may appear only once.
func ReadRoster(path string) ([]RosterLine, error) {
	lines, err := roster.Read(path)
	if err != nil {
		return nil, err
	}
	converted := make([]RosterLine, len(lines))
	for i, line := range lines {
		converted[i] = RosterLine(line)
	}
	return converted, nil
}
