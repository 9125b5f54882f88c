package environment

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/protocol"
)

// A venv is packed with all that it takes from this machine:
//
//	bin/python     a script that starts the interpreter with its own libraries
//	lib/ ...       the venv's files
//	pyvenv.cfg     written anew
//	base/          the interpreter and its standard library
//	system/lib/    the shared libraries that those and the packages need
//	system/libc/   the C library and its loader, which may be newer than a node's
const (
	venvConfig = "pyvenv.cfg"
	baseFolder = "base"
	libFolder  = "system/lib"
	libcFolder = "system/libc"
)

// unneeded are the large parts of the standard library that no task has a use for.
var unneeded = []string{
	"site-packages", "dist-packages", "test", "*/test", "*/tests", "idlelib", "tkinter", "turtledemo", "ensurepip", "config-*/*.a",
	"lib-dynload/_tkinter*", "lib-dynload/_test*",
}

func isVenv(dir string) bool { return exists(filepath.Join(dir, venvConfig)) }

func venvLayout(ctx context.Context, dir string) (*layout, error) {
	config, err := os.ReadFile(filepath.Join(dir, venvConfig))
	if err != nil {
		return nil, err
	}
	program := filepath.Join(dir, "bin", "python")
	if !exists(program) {
		return nil, fmt.Errorf("%s is missing, or links to an interpreter that is gone: make the venv anew", program)
	}
	python, err := describe(ctx, program)
	if err != nil {
		return nil, err
	}
	l := &layout{homes: homesOf(dir), movable: func(name string) bool { return path.Dir(name) == "bin" || path.Ext(name) == ".pth" }}
	interpreters := []string{"bin/python", "bin/python3", "bin/python3.[0-9]", "bin/python3.[0-9][0-9]"}
	err = l.add(ctx,
		source{From: dir, To: ".", Skip: append(interpreters, venvConfig)},
		source{From: filepath.Join(dir, venvConfig), Watched: true}, source{From: program, Watched: true},
	)
	if err != nil {
		return nil, err
	}
	systemSites := regexp.MustCompile(`(?im)^include-system-site-packages\s*=\s*true\s*$`).Match(config)
	return l, l.addInterpreter(ctx, python, systemSites)
}

// bareLayout is that of a venv with no packages of its own.
func bareLayout(ctx context.Context, executable string, systemSites bool) (*layout, error) {
	python, err := describe(ctx, executable)
	if err != nil {
		return nil, err
	}
	l := &layout{movable: func(string) bool { return false }}
	return l, l.addInterpreter(ctx, python, systemSites)
}

func (l *layout) addInterpreter(ctx context.Context, python *interpreter, systemSites bool) (err error) {
	l.platform, l.python = protocol.Platform, python
	launcher, home := item{name: "bin/python", link: python.Executable}, filepath.Dir(python.Executable)
	if runtime.GOOS == "linux" {
		launcher.link, launcher.program, home = "", true, path.Join(place, baseFolder, "bin")
		launcher.text, err = l.addBase(ctx, systemSites)
	} else { // On macOS it finds its libraries by absolute paths, in files that are signed.
		err = l.add(ctx, source{From: python.Executable, Watched: true})
	}
	config := fmt.Sprintf("home = %s\ninclude-system-site-packages = %t\nversion = %s\n", home, systemSites, python.Version)
	l.madeUp = append(l.madeUp, launcher, item{name: venvConfig, text: config},
		item{name: "bin/python3", link: "python"}, item{name: "bin/python" + python.Version, link: "python"})
	return err
}

// addBase adds the interpreter with its libraries, and returns the script that starts it.
func (l *layout) addBase(ctx context.Context, systemSites bool) (launcher string, err error) {
	python, packages := l.python, slices.Clone(l.found)
	executable := path.Join(baseFolder, "bin", "python"+python.Version)
	folders := []source{{From: python.Library, Skip: unneeded}}
	if python.Extensions != "" && filepath.Dir(python.Extensions) != python.Library {
		folders = append(folders, source{From: python.Extensions})
	}
	for _, site := range python.Sites {
		if systemSites {
			folders = append(folders, source{From: site})
		}
	}
	for i, folder := range folders {
		below, err := filepath.Rel(python.Prefix, folder.From)
		if err != nil || !filepath.IsLocal(below) {
			return "", fmt.Errorf("%s keeps %s outside its prefix %s, so it cannot be moved: make the venv with another interpreter",
				python.Executable, folder.From, python.Prefix)
		}
		folders[i].To = path.Join(baseFolder, below)
	}
	if err := l.add(ctx, append(folders, source{From: python.Executable, To: executable})...); err != nil {
		return "", err
	}
	libraries, loader := findLibraries(ctx, python.Executable, executable, l.found[len(packages):], packages)
	if err := l.add(ctx, libraries...); err != nil {
		return "", err
	}
	if loader == "" {
		// Python finds its venv beside the name that it is started under.
		l.madeUp = append(l.madeUp, item{name: "bin/.python", link: "../" + executable})
		return fmt.Sprintf("#!/bin/sh\nLD_LIBRARY_PATH=\"%[1]s/%[2]s${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\" "+
			"exec \"%[1]s/bin/.python\" \"$@\"\n", place, libFolder), nil
	}
	// Unlike a variable, the loader's option does not reach the node's own programs, which Python may start.
	return fmt.Sprintf("#!/bin/sh\nexec \"%[1]s/%[2]s\" --library-path \"%[1]s/%[3]s:%[1]s/%[4]s${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\" "+
		"--argv0 \"%[1]s/bin/python\" \"%[1]s/%[5]s\" \"$@\"\n", place, loader, libcFolder, libFolder, executable), nil
}

// editableInstalls returns a warning for each package whose source lies elsewhere.
func editableInstalls(items []item) (warnings []string) {
	for _, i := range items {
		folder, file := path.Split(i.name)
		name, editable := strings.CutSuffix(file, ".egg-link")
		if record, ok := strings.CutSuffix(folder, ".dist-info/"); ok && file == "direct_url.json" {
			var origin struct {
				Folder struct{ Editable bool } `json:"dir_info"`
			}
			text, _ := os.ReadFile(i.from) // Packing says why it cannot be read.
			name, _, _ = strings.Cut(path.Base(record), "-")
			editable = json.Unmarshal(text, &origin) == nil && origin.Folder.Editable
		}
		if editable {
			warnings = append(warnings, fmt.Sprintf("Tasks cannot import %s: it is an editable install, "+
				"whose source stays on this machine. Install it without -e, or bring its folder with --file.", name))
		}
	}
	return warnings
}
