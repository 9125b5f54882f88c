package runcmd

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
)

// sdkFolder is where a starter has its copy of Bobbin's API.
const sdkFolder = "bobbin-sdk"

// A starter is a project to edit.
type starter struct {
	main  string // the file to open first
	files func(name string) (map[string][]byte, error)
	// conflicts, if set, reports whether a file of this name in the folder would spoil the project.
	conflicts func(name string) bool
}

// starters has the jobs, by language.
var starters = map[string]starter{
	"go": goStarter, "rust": rustStarter, "python": pythonStarter,
}

func newNewCommand(inv *invocation) *cobra.Command {
	var master bool
	var language string
	languages := strings.Join(slices.Sorted(maps.Keys(starters)), ", ")
	cmd := &cobra.Command{
		Use:   "new DIR",
		Short: "Start a job, or a framework's master, to edit",
		Long: `Start a job: a word count to edit. DIR gets its own copy of the job API, so it
builds anywhere. No file is ever overwritten. A Go job builds offline, and only its
first "go test" fetches a few modules, for Parquet and compression.

With --master it starts a framework in Go: a parameter search, with its own copy of the
SDK. Its first build fetches the few modules that the SDK uses.`,
		Example: "  bobbin new wordcount\n  bobbin run wordcount --input books --output counts",
		Args:    command.Arity(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := args[0]
			if dir == "" {
				return command.Usagef("the folder's name is empty")
			}
			start, known := starters[strings.ToLower(language)]
			run := "bobbin run %s --input FILE --output counts"
			switch {
			case !known:
				return command.Usagef("--lang is %.40q: give one of %s", language, languages)
			case master && !strings.EqualFold(language, "go"):
				return command.Usagef("--master is only for Go")
			case master:
				start, run = masterStarter, "bobbin submit %s"
			}
			err := start.write(dir)
			if err != nil {
				return fmt.Errorf("start a job in %s: %w", dir, err)
			}
			return inv.Done(map[string]string{"path": dir}, "Wrote %s. Run it with:\n  "+run,
				filepath.Join(dir, start.main), render.ShellWord(dir))
		},
	}
	cmd.Flags().StringVar(&language, "lang", "go", "the job's `language`: "+languages)
	cmd.Flags().BoolVar(&master, "master", false, "start an ApplicationMaster, not a MapReduce job")
	return cmd
}

// write fills a folder that is new, or that holds nothing in the project's way.
func (s starter) write(dir string) error {
	files, err := s.files(jobName(dir))
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return command.Cause(err)
	}
	taken := map[string]bool{}
	for path := range files {
		top, _, _ := strings.Cut(path, "/")
		taken[top] = true
	}
	for _, entry := range entries {
		if entry.Name() == ignoreFile {
			delete(files, ignoreFile)
		} else if name := entry.Name(); taken[name] || s.conflicts != nil && s.conflicts(name) {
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
