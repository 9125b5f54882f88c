package environment

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
)

// An interpreter is an installation of Python, apart from any venv.
type interpreter struct {
	Executable string // without links
	Version    string // such as 3.12
	Prefix     string
	// These are the folders of its standard library, of that library's extensions, and of installed packages.
	Library, Extensions string
	Sites               []string
	// Tag is in the names of its bytecode files, and Magic at their start.
	Tag   string
	Magic uint32
}

const describeScript = `
import importlib.util, json, os, site, sys
print(json.dumps({
    "Executable": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
    "Version": "%d.%d" % sys.version_info[:2],
    "Prefix": sys.base_prefix,
    "Library": os.path.dirname(os.__file__),
    "Extensions": next((p for p in sys.path if p.endswith("lib-dynload") and os.path.isdir(p)), ""),
    "Sites": [p for p in site.getsitepackages([sys.base_prefix]) if os.path.isdir(p)],
    "Tag": sys.implementation.cache_tag,
    "Magic": int.from_bytes(importlib.util.MAGIC_NUMBER, "little"),
}))
`

func describe(ctx context.Context, program string) (*interpreter, error) {
	answer, err := runScript(ctx, program, describeScript, nil)
	if err != nil {
		return nil, err
	}
	p := new(interpreter)
	if err := json.Unmarshal(answer, p); err != nil {
		return nil, fmt.Errorf("%s does not answer as Python does: %w", program, err)
	}
	return p, nil
}

// runScript runs no code of any installed package, and writes no bytecode.
func runScript(ctx context.Context, program, script string, input io.Reader) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, "-I", "-S", "-B", "-W", "ignore", "-c", script)
	var complaint bytes.Buffer
	cmd.Stdin, cmd.Stderr = input, &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), failure(program, err, complaint.Bytes()))
	}
	return output, nil
}

// failure quotes the end of what a program has printed.
func failure(program string, err error, output []byte) error {
	output = bytes.TrimSpace(output[max(len(output)-4000, 0):])
	if len(output) == 0 {
		return fmt.Errorf("%s: %w", program, err)
	}
	return fmt.Errorf("%s: %w:\n%s", program, err, output)
}

// defaultPython returns the real executable behind python3. Asking takes as long as a small job, so the answer is kept.
func (s store) defaultPython(ctx context.Context) (string, error) {
	program, err := exec.LookPath("python3")
	if err != nil {
		return "", errors.New("a Python job needs python3 on this machine's PATH, or --environment")
	}
	choice, known := choiceBehind(program)
	memo := s.path(records, "python-"+key(choice))
	if executable, err := os.ReadFile(memo); known && err == nil && exists(string(executable)) {
		return string(executable), nil
	}
	p, err := describe(ctx, program)
	if err != nil {
		return "", err
	}
	if known {
		_ = atomicfile.Write(memo, []byte(p.Executable)) // At worst it is asked again.
	}
	return p.Executable, nil
}

// choiceBehind returns all that decides which interpreter a program starts. For a script, that is known only if it is pyenv's.
func choiceBehind(program string) (choice string, known bool) {
	target, err := filepath.EvalSymlinks(program)
	if err != nil {
		return "", false
	}
	file, err := os.Open(target)
	if err != nil {
		return "", false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 4096)) // An unreadable program fails when it is run.
	if !bytes.HasPrefix(head, []byte("#!")) {
		return target, strings.HasPrefix(filepath.Base(target), "python") // and not a version manager of many names
	}
	if !bytes.Contains(head, []byte("PYENV_ROOT")) {
		return "", false
	}
	dir, err := os.Getwd()
	files := []string{filepath.Join(target, "..", "..", "version")}
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		files = append(files, filepath.Join(dir, ".python-version"))
	}
	parts := []string{target, os.Getenv("PYENV_VERSION"), os.Getenv("PATH")}
	for _, name := range files {
		if version, err := os.ReadFile(name); err == nil {
			parts = append(parts, name, string(version))
		}
	}
	return key(parts...), err == nil && os.Getenv("PYENV_DIR") == ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
