//go:generate go run .

// Verifier joins the files in src into verify.html, which is committed so that
// building anchorlog needs nothing but Go. Run it with "make verifier".
//
// The JavaScript is a second verifier, and is worth the more, the less it has in
// common with the first. So change it from docs/spec, to whose sections its
// comments refer, and do not translate the Go. README.md says how its files fit
// together.
package main

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log"
	"os"
	"path"
	"regexp"
	"strings"
)

var (
	importLine = regexp.MustCompile(`(?m)^import (\{[^}]*\}) from '([^']+)';$`)
	exportLine = regexp.MustCompile(`(?m)^export ((?:async )?(?:function\*?|const|class) (\w+))`)
	// Inside a script element these would end it, or hide its end.
	endsScript = regexp.MustCompile(`(?i)</script|<!--`)
)

// A bundle is one classic script, since a page on disk cannot import modules.
// Each module becomes a constant that holds its exports.
type bundle struct {
	strings.Builder
	has map[string]bool // the files that were added, by path
}

// constant names the constant that holds a module's exports: "$zip" for src/zip.js.
func constant(file string) string { return "$" + strings.TrimSuffix(path.Base(file), ".js") }

// add appends a module, after those that it imports.
func (b *bundle) add(file string) error {
	if b.has[file] {
		return nil
	}
	b.has[file] = true
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	source := importLine.ReplaceAllStringFunc(string(data), func(statement string) string {
		match := importLine.FindStringSubmatch(statement)
		names, from := match[1], match[2]
		err = errors.Join(err, b.add(path.Join(path.Dir(file), from)))
		return fmt.Sprintf("const %s = %s;", names, constant(from))
	})
	if endsScript.MatchString(source) {
		return fmt.Errorf("%s cannot hold %q", file, endsScript.FindString(source))
	}
	var exports []string
	for _, m := range exportLine.FindAllStringSubmatch(source, -1) {
		exports = append(exports, m[2])
	}
	fmt.Fprintf(b, "\nconst %s = (() => {\n'use strict';\n%s\nreturn { %s };\n})();\n",
		constant(file), exportLine.ReplaceAllString(source, "$1"), strings.Join(exports, ", "))
	return err
}

// hashSource returns the source expression with which a Content Security Policy allows exactly this text.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// build returns the page. Its security policy allows its own script and style, and the workers that
// src/workers.js starts. It forbids every connection, to them too.
func build() (string, error) {
	script := &bundle{has: map[string]bool{}}
	page, pageErr := os.ReadFile("src/page.html")
	style, styleErr := os.ReadFile("src/page.css")
	if err := errors.Join(pageErr, styleErr, script.add("src/page.js")); err != nil {
		return "", err
	}
	security := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; img-src data:; worker-src blob:; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types worker",
		hashSource(script.String()), hashSource(string(style)))
	placeholders := strings.NewReplacer(
		"{{security}}", security,
		"{{style}}", string(style),
		"{{script}}", script.String(),
	)
	return placeholders.Replace(string(page)), nil
}

func main() {
	page, err := build()
	if err == nil {
		err = os.WriteFile("verify.html", []byte(page), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
