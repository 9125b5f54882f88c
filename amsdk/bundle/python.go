package bundle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	sdk "github.com/bobbin-run/bobbin/amsdk/python"
	"github.com/bobbin-run/bobbin/internal/resource"
)

// Python is the [Manifest.Language] of a job that needs an interpreter.
const Python = "python"

const (
	pythonMain = "main.py"
	// PythonSDK is the folder of a Python job's program that holds the package bobbin.
	PythonSDK = "bobbin"
)

var python = language{marks: func(name string) bool { return name == pythonMain }, build: buildPython}

// buildPython takes only source files and requirements, since a job's folder often holds data and credentials too.
func buildPython(_ context.Context, dir string, native bool) ([]byte, error) {
	if native {
		return nil, fmt.Errorf("%s is a Python job, which always runs in CPython: leave out --native", dir)
	}
	program := map[string][]byte{}
	if err := errors.Join(addSources(program, os.DirFS(dir), true), addSources(program, sdk.SDK, false)); err != nil {
		return nil, fmt.Errorf("read the job in %s: %w", dir, err)
	}
	// Its output is not buffered, so a log is whole even after a kill. On a crash it prints its stack.
	return PackProcess(Python, Process{Argv: []string{"python3", "-u", "-X", "faulthandler", pythonMain}}, program, nil)
}

func addSources(program map[string][]byte, from fs.FS, isJob bool) error {
	room := int64(MaxSize)
	return fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case isJob && (name == PythonSDK+".py" || name == PythonSDK+"/__init__.py"):
			return fmt.Errorf("%s would hide the package bobbin: rename it", name)
		case entry.IsDir() && isForeign(from, name):
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), "."):
			return nil
		case path.Ext(name) != ".py" && (!isJob || !isRequirements(name)):
			return nil
		}
		info, err := fs.Stat(from, name)
		if err != nil {
			return err
		}
		room -= info.Size()
		if room < 0 || len(program) == maxMembers {
			return fmt.Errorf("it has more than the limit of %d source files, or of %v", maxMembers, resource.Bytes(MaxSize))
		}
		program[name], err = fs.ReadFile(from, name)
		return err
	})
}

// isForeign reports whether a folder holds what tools or jobs have made.
func isForeign(job fs.FS, folder string) bool {
	holds := func(mark string) bool {
		_, err := fs.Stat(job, path.Join(folder, mark))
		return err == nil
	}
	name := path.Base(folder)
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"__pycache__", "node_modules", "bobbin-sdk"}, name) ||
		slices.ContainsFunc([]string{"pyvenv.cfg", "conda-meta", "_SUCCESS"}, holds)
}

func isRequirements(name string) bool {
	isList := strings.Contains(name, "requirements") || strings.Contains(name, "constraints")
	return name == "pyproject.toml" || isList && path.Ext(name) == ".txt"
}
