package oatr

import "errors"

// ErrPatterns means that a home's file of redaction patterns cannot be used. No record
// is at fault, and none can be written until the file is mended.
var ErrPatterns = errors.New("nothing is recorded until the redaction patterns are mended")
