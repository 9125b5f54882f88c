package runcmd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
)

func newNewCommand(inv *invocation) *cobra.Command {
	var master bool
	cmd := &cobra.Command{
		Use:   "new DIR",
		Short: "Start a job, or a framework's master, to edit",
		Long: `Start a job: a word count to edit. DIR becomes a Go module with its own copy of
the job API, so it builds anywhere, offline. Only its first "go test" fetches a
few modules, for Parquet and compression. No file is ever overwritten.

With --master it starts a framework: a parameter search, with its own copy of the
SDK. Its first build fetches the few modules that the SDK uses.`,
		Example: "  bobbin new wordcount\n  bobbin run wordcount --input books --output counts",
		Args:    command.Arity(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := args[0]
			if dir == "" {
				return command.Usagef("the folder's name is empty")
			}
			start, run := starterFiles, "bobbin run %s --input FILE --output counts"
			if master {
				start, run = starterMaster, "bobbin submit %s"
			}
			files, err := start(jobName(dir))
			if err == nil {
				err = writeStarter(dir, files)
			}
			if err != nil {
				return fmt.Errorf("start a job in %s: %w", dir, err)
			}
			return inv.Done(map[string]string{"path": dir}, "Wrote %s. Run it with:\n  "+run,
				filepath.Join(dir, "main.go"), render.ShellWord(dir))
		},
	}
	cmd.Flags().BoolVar(&master, "master", false, "start an ApplicationMaster, not a MapReduce job")
	return cmd
}

const (
	sdkFolder = "bobbin-sdk"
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

// writeStarter fills a folder that is new, or that holds nothing of Go's.
func writeStarter(dir string, files map[string][]byte) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return command.Cause(err)
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".go") || slices.Contains([]string{"go.mod", "go.work", sdkFolder}, name) {
			return fmt.Errorf("it already holds %s: name a new folder", name)
		}
	}
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o666); err != nil {
			return err
		}
	}
	return nil
}
