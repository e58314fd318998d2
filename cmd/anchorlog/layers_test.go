package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/anchorlog/anchorlog/"

// layers places every package, lowest first. A package may import those of its own layer and of
// lower ones. A name that ends in /... stands for the packages below it too. A new package has to be added here.
var layers = []struct{ name, packages string }{
	{"plumbing", "internal/owner internal/nobrowser internal/sigmemo " +
		"anchor/durable anchor/verdict internal/bundle internal/display internal/gzfile internal/httpclient " +
		"internal/jsonskim internal/recordset internal/reload internal/remedy internal/retry internal/textfile internal/tokens internal/webhook"},
	{"formats", "internal/patterns internal/secrets internal/logsearch internal/compose " +
		"anchor anchor/policy anchor/registry anchor/oatr anchor/client internal/gap internal/pins internal/roster internal/tile " +
		"internal/stamp/... internal/batch internal/recordtime internal/callwire internal/policychange"},
	{"chains on disk", "internal/source internal/statedir internal/evidence/..."},
	{"installs and audits", "anchor/install anchor/audit"},
	{"call records", "anchor/a2a/..."},
	{"servers", "internal/keeping log/... witness/..."},
	{"what commands do", "internal/setup internal/policyfile internal/callbundle " +
		"internal/otlp " +
		"internal/calldraft internal/callhome internal/callimport internal/callproxy internal/callserver internal/fleet/... internal/hook " +
		"internal/lines internal/mcpproxy internal/listing internal/drop internal/receiptcheck internal/recorder internal/watchboard"},
	{"commands", "cmd/..."},
}

func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

// layerOf returns -1 for a package that has no place.
func layerOf(dir string) int {
	for i, layer := range layers {
		for _, name := range strings.Fields(layer.packages) {
			root, withSubpackages := strings.CutSuffix(name, "/...")
			if dir == root || withSubpackages && under(dir, root) {
				return i
			}
		}
	}
	return -1
}

// forbiddenImports are the rules that hold within and across the layers.
func forbiddenImports(dir string) []string {
	if under(dir, "cmd") {
		return nil
	}
	always := []string{module + "cmd", "github.com/spf13/cobra", "github.com/spf13/pflag"}
	switch {
	case dir == "anchor": // bytes in, a result out
		return append(always, module+"log", module+"witness", module+"anchor/client", module+"anchor/durable",
			"github.com/transparency-dev/tessera", "os", "net/http")
	case dir == "anchor/audit": // it only judges
		return append(always, module+"log", module+"witness", module+"anchor/install")
	case under(dir, "anchor", "internal"):
		return append(always, module+"log", module+"witness")
	case under(dir, "log/devlog"):
		return always
	case under(dir, "log"):
		return append(always, module+"witness", module+"log/devlog")
	}
	return append(always, module+"log")
}

// eachSourceFile parses the files for every platform, without the tests.
func eachSourceFile(t *testing.T, visit func(name string, file *ast.File)) {
	for _, top := range []string{"anchor", "internal", "log", "witness", "cmd"} {
		files := 0
		err := fs.WalkDir(os.DirFS("../.."), top, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "node_modules" {
				return fs.SkipDir
			}
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path.Join("../..", name), nil, 0)
			if err != nil {
				return err
			}
			files++
			visit(name, file)
			return nil
		})
		if err != nil || files == 0 {
			t.Errorf("%s: %d files read: %v", top, files, err)
		}
	}
}

// TestLayers keeps what installs and auditors link free of the servers, a witness free
// of the log that it checks, and the log's parts from pointing back into it.
func TestLayers(t *testing.T) {
	eachSourceFile(t, func(name string, file *ast.File) {
		dir := path.Dir(name)
		if layerOf(dir) < 0 {
			t.Errorf("%s is in no layer", dir)
			return
		}
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			if under(imported, forbiddenImports(dir)...) {
				t.Errorf("%s imports %s", name, imported)
			}
			importedDir, ours := strings.CutPrefix(imported, module)
			if ours && layerOf(importedDir) > layerOf(dir) {
				t.Errorf("%s, in the layer %q, imports %s from a higher one", name, layers[layerOf(dir)].name, importedDir)
			}
			if under(dir, "log/internal") && imported == module+"log" {
				t.Errorf("%s is a part of the log, and imports it", name)
			}
			isDriver := under(importedDir, "log/internal/storage/folder", "log/internal/storage/cluster")
			if isDriver && dir != "log" {
				t.Errorf("%s imports a storage driver, which only package log may choose", name)
			}
		}
	})
}

// TestLibrariesNameNoFlags leaves those to the command's hints. A finding's advice is no error, and is meant for a report.
func TestLibrariesNameNoFlags(t *testing.T) {
	flag := regexp.MustCompile(`\s--[a-z]`)
	makers := []string{"Errorf", "New", "LostHistory", "alarm", "fault", "warn"}
	eachSourceFile(t, func(name string, file *ast.File) {
		if under(path.Dir(name), "cmd") {
			return
		}
		ast.PreorderStack(file, nil, func(node ast.Node, parents []ast.Node) bool {
			literal, ok := node.(*ast.BasicLit)
			if ok && flag.MatchString(literal.Value) && slices.ContainsFunc(parents, isCallOf(makers)) {
				t.Errorf("%s: an error names a flag: %s", name, literal.Value)
			}
			return true
		})
	})
}

func isCallOf(names []string) func(ast.Node) bool {
	return func(node ast.Node) bool {
		call, ok := node.(*ast.CallExpr)
		if !ok {
			return false
		}
		function := call.Fun
		if selector, ok := function.(*ast.SelectorExpr); ok {
			function = selector.Sel
		}
		name, ok := function.(*ast.Ident)
		return ok && slices.Contains(names, name.Name)
	}
}
