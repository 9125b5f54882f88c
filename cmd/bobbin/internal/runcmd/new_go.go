package runcmd

import (
	"bytes"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin"
)

var (
	goStarter     = starter{main: "main.go", files: starterFiles, conflicts: isGos}
	masterStarter = starter{main: "main.go", files: starterMaster, conflicts: isGos}
)

func isGos(name string) bool { return strings.HasSuffix(name, ".go") || name == "go.work" }

const (
	goVersion = "go 1.26.0\n"

	starterModule = "module %s\n\n" + goVersion + `
require github.com/bobbin-run/bobbin v0.0.0

// Bobbin's API, as copied by "bobbin new".
replace github.com/bobbin-run/bobbin => ./` + sdkFolder + "\n"

	starterWorkspace = "// This keeps the job apart from any workspace in a folder above.\n" + goVersion + "\nuse .\n"
)

var notInModulePath = regexp.MustCompile(`[^a-zA-Z0-9_]+`)

// These are the modules that the packages in [bobbin.Source] and in [bobbin.MasterSource] import.
// A job needs its own only for its tests, since package mrtest alone leads to them.
var (
	jobModules = []string{
		"github.com/andybalholm/brotli", "github.com/klauspost/compress", "github.com/parquet-go/bitpack",
		"github.com/parquet-go/parquet-go", "github.com/pierrec/lz4/v4", "golang.org/x/sys", "golang.org/x/text",
	}
	masterModules = []string{
		"connectrpc.com/connect", "github.com/golang-jwt/jwt/v5", "go.yaml.in/yaml/v3",
		"golang.org/x/sync", "golang.org/x/sys", "golang.org/x/time", "google.golang.org/protobuf",
	}
)

func starterFiles(name string) (map[string][]byte, error) {
	// Only the SDK's go.mod lists the modules. In a workspace, go would fetch those in the job's own before any build.
	return copyStarter(bobbin.Source, name, "examples/wordcount", jobModules)
}

func starterMaster(name string) (map[string][]byte, error) {
	files, err := copyStarter(bobbin.MasterSource, name, "examples/sweep", masterModules)
	requirements, _ := pin(masterModules)
	files["go.mod"] = append(files["go.mod"], requirements...)
	return files, err
}

// pin returns the lines of go.mod and of go.sum for modules, at the versions that this binary was built with.
func pin(modules []string) (requirements string, sums []byte) {
	for line := range strings.Lines(bobbin.GoMod) {
		if words := strings.Fields(line); len(words) >= 2 && slices.Contains(modules, words[0]) {
			requirements += "\t" + words[0] + " " + words[1] + " // indirect\n"
		}
	}
	for line := range strings.Lines(bobbin.GoSum) {
		if module, _, _ := strings.Cut(line, " "); slices.Contains(modules, module) {
			sums = append(sums, line...)
		}
	}
	return "\nrequire (\n" + requirements + ")\n", sums
}

// copyStarter makes a module of an example, with the rest of source as its SDK.
func copyStarter(source fs.FS, name, example string, modules []string) (map[string][]byte, error) {
	requirements, sums := pin(modules)
	// The suffix keeps a folder called "sort" or "main" from clashing with Go's own names.
	module := strings.TrimLeft(notInModulePath.ReplaceAllString(name+"-job", "-"), "-")
	files := map[string][]byte{
		"go.mod":              fmt.Appendf(nil, starterModule, module),
		"go.sum":              sums,
		"go.work":             []byte(starterWorkspace),
		sdkFolder + "/go.mod": []byte("module github.com/bobbin-run/bobbin\n\n" + goVersion + requirements),
	}
	return files, fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") {
			return err
		}
		data, err := fs.ReadFile(source, path)
		if path == example+"/main.go" {
			files["main.go"] = bytes.ReplaceAll(data, []byte("./"+example), []byte("."))
		} else {
			files[sdkFolder+"/"+path] = data
		}
		return err
	})
}
