//go:build packaging

package main

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// TestEveryTargetTypeChecks finds what a build for another system would, in
// seconds where that takes minutes: it skips the bodies of dependencies' functions.
func TestEveryTargetTypeChecks(t *testing.T) {
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			system, arch, _ := strings.Cut(target, "/")
			list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Module", "./cmd/bobbin")
			list.Dir, list.Stderr = e2e.Repo("."), t.Output()
			list.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
			out, err := list.Output()
			if err != nil {
				t.Fatal(err)
			}
			files, checked := token.NewFileSet(), map[string]*types.Package{}
			for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
				p := listedPackage{checked: checked}
				if err := decoder.Decode(&p); err != nil {
					t.Fatal(err)
				}
				if checked[p.ImportPath], err = p.check(files, arch); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

// A listedPackage comes after all that it imports.
type listedPackage struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          struct{ Main bool }
	checked         map[string]*types.Package
}

func (p listedPackage) Import(path string) (*types.Package, error) {
	if vendored := p.ImportMap[path]; vendored != "" {
		path = vendored
	}
	return p.checked[path], nil
}

func (p listedPackage) check(files *token.FileSet, arch string) (*types.Package, error) {
	if p.ImportPath == "unsafe" {
		return types.Unsafe, nil
	}
	var sources []*ast.File
	for _, name := range p.GoFiles {
		source, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	config := types.Config{Importer: p, Sizes: types.SizesFor("gc", arch), IgnoreFuncBodies: !p.Module.Main}
	return config.Check(p.ImportPath, files, sources, nil)
}
