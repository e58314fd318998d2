package verdict_test

import (
	"fmt"

	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// One install could not be checked, and another is shown to be wrong. The graver finding decides.
func Example() {
	type finding struct{ install, reason string }
	findings := []finding{{"laptop", "unreachable"}, {"build-7", "truncated"}}

	reason := verdict.Conclude(findings, func(f finding) string { return f.reason })
	class := verdict.ClassOf(reason)
	fmt.Printf("%s: %s, exit code %d\n", class, reason, class)
	fmt.Println(findings)
	// Output:
	// FAILED: truncated, exit code 1
	// [{build-7 truncated} {laptop unreachable}]
}
