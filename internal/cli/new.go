package cli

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
)

func newNewCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "new DIR",
		Short: "Start a job: a word count to edit",
		Long: `Start a job: a word count to edit. DIR becomes a Go module with its own copy of
the job API, so it builds anywhere, offline. No file is ever overwritten.`,
		Example: "  bobbin new wordcount\n  bobbin run wordcount --input books --output counts",
		Args:    arity(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := args[0]
			if dir == "" {
				return usagef("the folder's name is empty")
			}
			files, err := starterFiles(jobName(dir))
			if err == nil {
				err = writeStarter(dir, files)
			}
			if err != nil {
				return fmt.Errorf("start a job in %s: %w", dir, err)
			}
			return inv.done(map[string]string{"path": dir}, "Wrote %s. Run it with:\n  bobbin run %s --input FILE --output counts",
				filepath.Join(dir, "main.go"), shellWord(dir))
		},
	}
}

const (
	sdkFolder = "bobbin-sdk"
	goVersion = "go 1.26.0\n"

	starterModule = "module %s\n\n" + goVersion + `
require github.com/bobbin-run/bobbin v0.0.0

// The job API, as copied by "bobbin new".
replace github.com/bobbin-run/bobbin => ./` + sdkFolder + "\n"

	starterWorkspace = "// This keeps the job apart from any workspace in a folder above.\n" + goVersion + "\nuse .\n"
)

var (
	notInModulePath = regexp.MustCompile(`[^a-zA-Z0-9_]+`)
	plainShellWord  = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// shellWord quotes s so that it can be pasted into a shell.
func shellWord(s string) string {
	if plainShellWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

func starterFiles(name string) (map[string][]byte, error) {
	// The suffix keeps a folder called "sort" or "main" from clashing with Go's own names.
	module := strings.TrimLeft(notInModulePath.ReplaceAllString(name+"-job", "-"), "-")
	files := map[string][]byte{
		"go.mod":              fmt.Appendf(nil, starterModule, module),
		"go.work":             []byte(starterWorkspace),
		sdkFolder + "/go.mod": []byte("module github.com/bobbin-run/bobbin\n\n" + goVersion),
	}
	return files, fs.WalkDir(bobbin.Source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") {
			return err
		}
		data, err := bobbin.Source.ReadFile(path)
		if path == "examples/wordcount/main.go" {
			files["main.go"] = bytes.Replace(data, []byte("./examples/wordcount"), []byte("."), 1)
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
		return cause(err)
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
