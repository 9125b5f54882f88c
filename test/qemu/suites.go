//go:build linux

package main

import (
	"context"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/tools/release/binary"
)

// A suite is one package's guest tests.
type suite struct {
	importPath, dir string
	tests           []string
	prepare         [][]string
}

// guestGo is the go command, set to build static programs for the guest.
// Its flags are a release's, so that the two share Go's cache.
func guestGo(args ...string) []string {
	flags := "GOFLAGS=-trimpath " + os.Getenv("GOFLAGS")
	return append([]string{"env", "GOOS=linux", "GOARCH=amd64", binary.Static, flags, "go"}, args...)
}

type listing struct {
	ImportPath, Dir           string
	TestGoFiles, XTestGoFiles []string
}

func (l listing) testFiles() (paths []string) {
	for _, name := range slices.Concat(l.TestGoFiles, l.XTestGoFiles) {
		paths = append(paths, filepath.Join(l.Dir, name))
	}
	return paths
}

func list(ctx context.Context, dir, tags string, packages []string) (listings []listing, err error) {
	goList := guestGo("list", "-e", "-tags="+tags, "-json=ImportPath,Dir,TestGoFiles,XTestGoFiles")
	out, err := command(ctx, dir, append(goList, packages...)...)
	decoder := json.NewDecoder(strings.NewReader(out))
	for err == nil && decoder.More() {
		var l listing
		err = decoder.Decode(&l)
		listings = append(listings, l)
	}
	return listings, err
}

// findSuites reads the test files that only the guest tag brings in.
func findSuites(ctx context.Context, module string, packages []string, filter *regexp.Regexp) ([]suite, error) {
	dir := ""
	if len(packages) == 0 {
		dir, packages = module, []string{"./..."}
	}
	plain, err := list(ctx, dir, "", packages)
	if err != nil {
		return nil, err
	}
	var ordinary []string
	for _, l := range plain {
		ordinary = append(ordinary, l.testFiles()...)
	}
	tagged, err := list(ctx, dir, "guest", packages)
	if err != nil {
		return nil, err
	}
	var suites []suite
	for _, l := range tagged {
		s := suite{importPath: l.ImportPath, dir: l.Dir}
		for _, path := range l.testFiles() {
			if slices.Contains(ordinary, path) {
				continue
			}
			if err := s.read(path, filter); err != nil {
				return nil, err
			}
		}
		if len(s.tests) > 0 {
			suites = append(suites, s)
		}
	}
	return suites, nil
}

func (s *suite) read(path string, filter *regexp.Regexp) error {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
	if err != nil {
		return err
	}
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil {
			if name := f.Name.Name; strings.HasPrefix(name, "Test") && name != "TestMain" && filter.MatchString(name) {
				s.tests = append(s.tests, name)
			}
		}
	}
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if line, ok := strings.CutPrefix(comment.Text, "//guest:prepare "); ok {
				s.prepare = append(s.prepare, strings.Fields(line))
			}
		}
	}
	return nil
}
