// Package strictzip checks that every byte of a zip has only one meaning.
//
// Package archive/zip finds entries through the directory at the end of a file, and
// is tolerant of the rest. Other tools start from the front, or guess differently at
// stray bytes, and would show a person other records than were audited.
//
// A zip that passes is laid out like this, with nothing before, between or after:
//
//	local header, content, optional descriptor      for each entry
//	directory header                                for each entry
//	zip64 end record and its locator                optional
//	end record, with its comment
//
// [CheckLayout] checks that (layout.go), with the headers parsed in headers.go.
// [OpenEntry] and [CheckEnd] check where an entry's content ends (entry.go).
package strictzip
