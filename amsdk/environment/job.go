package environment

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ForJob returns the environment that the files of a Python job ask for: python3 of this machine, with the packages of
// requirements.txt or pyproject.toml. They are installed once for each content, with uv if that is on PATH, and else with pip.
//
// Installing from source runs a package's code on this machine. Unless the job is trusted, only wheels are installed.
func ForJob(ctx context.Context, job fs.FS, trusted bool, notes Notes) (*Environment, error) {
	wanted, err := readRequirements(job)
	if err != nil {
		return nil, err
	}
	s, err := openStore()
	if err != nil {
		return nil, err
	}
	python, err := s.defaultPython(ctx)
	if err != nil {
		return nil, err
	}
	if len(wanted.packages) == 0 {
		return s.pack(ctx, python, "", "the interpreter "+python, notes, func() (*layout, error) { return bareLayout(ctx, python, false) })
	}
	venv, err := s.install(ctx, python, wanted, trusted, notes)
	if err != nil {
		return nil, fmt.Errorf("install the job's requirements: %w", err)
	}
	return s.pack(ctx, venv, "", "the job's environment", notes, func() (*layout, error) { return venvLayout(ctx, venv) })
}

// install returns a venv that has the requirements.
func (s store) install(ctx context.Context, python string, wanted requirements, trusted bool, notes Notes) (string, error) {
	packages, constraints := strings.Join(wanted.packages, "\n"), strings.Join(wanted.constraints, "\n")
	key := key(python, packages, constraints)
	dir := s.path(venvs, key)
	venv, done := filepath.Join(dir, "venv"), filepath.Join(dir, "done")
	unlock, err := s.lock(ctx, key)
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(done) {
		return venv, touch(dir)
	}
	options := []string{"--requirement", requirementsFile}
	if constraints != "" {
		options = append(options, "--constraint", "constraints.txt")
	}
	if !trusted {
		if err := wanted.checkPlain(); err != nil {
			return "", err
		}
		options = append(options, "--only-binary", ":all:")
	}
	err = cmp.Or(os.RemoveAll(dir), os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, requirementsFile), []byte(packages), 0o600),
		os.WriteFile(filepath.Join(dir, "constraints.txt"), []byte(constraints), 0o600))
	if err != nil {
		return "", err
	}
	installer, commands := installation(python, venv, options)
	notes.Printf("Installing the job's requirements with %s", installer)
	for _, argv := range commands {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			_ = os.RemoveAll(dir) // The next try removes it too.
			return "", cmp.Or(context.Cause(ctx), failure(installer, err, output))
		}
	}
	return venv, os.WriteFile(done, nil, 0o600)
}

// installation returns the commands that make a venv and install into it.
func installation(python, venv string, options []string) (installer string, commands [][]string) {
	inside := filepath.Join(venv, "bin", "python")
	if uv, err := exec.LookPath("uv"); err == nil {
		return "uv", [][]string{
			{uv, "venv", "--quiet", "--no-project", "--python", python, venv},
			append([]string{uv, "pip", "install", "--quiet", "--python", inside}, options...),
		}
	}
	return "pip", [][]string{
		{python, "-I", "-m", "venv", venv},
		append([]string{inside, "-I", "-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check"}, options...),
	}
}
