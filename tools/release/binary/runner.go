package binary

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// RunnerName is that of the program in sandbox/wasmtime.
const RunnerName = "bobbin-wasmtime"

var rustTargets = map[string]string{
	"linux/amd64": "x86_64-unknown-linux-gnu", "linux/arm64": "aarch64-unknown-linux-gnu",
	"darwin/amd64": "x86_64-apple-darwin", "darwin/arm64": "aarch64-apple-darwin",
}

// A Runner is a build of the Wasmtime runner.
type Runner struct {
	// Source is the root of the repository, and Platform one such as "linux/arm64". Both are optional.
	Source, Platform string
}

// ErrNoToolchain means that this machine cannot build for another platform.
var ErrNoToolchain = errors.New("this machine has no Rust toolchain for that platform")

// Build returns the path of the program, which is static on Linux. What cargo compiles stays in the user's cache.
func (r Runner) Build(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "bobbin-tools", "wasmtime")
	args, out := []string{"rustc", "--release", "--quiet", "--target-dir", dir}, filepath.Join(dir, "release", RunnerName)
	if r.Platform != "" && r.Platform != runtime.GOOS+"/"+runtime.GOARCH {
		target := rustTargets[r.Platform]
		library, _ := exec.CommandContext(ctx, "rustc", "--print", "target-libdir", "--target", target).Output()
		if _, err := os.Stat(strings.TrimSpace(string(library))); err != nil {
			return "", fmt.Errorf("%w: run `rustup target add %s`, and give cargo a linker for it", ErrNoToolchain, target)
		}
		args, out = append(args, "--target", target), filepath.Join(dir, target, "release", RunnerName)
	}
	if r.Platform == "" && runtime.GOOS == "linux" || strings.HasPrefix(r.Platform, "linux/") {
		args = append(args, "--", "-Ctarget-feature=+crt-static")
	}
	_, err = r.cargo(ctx, args...)
	return out, err
}

// Install builds the program, and copies it to a path where every user can run it.
func (r Runner) Install(ctx context.Context, path string) error {
	built, err := r.Build(ctx)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path, program, 0o755), os.Chmod(path, 0o755))
}

// Crates returns a line for each crate that the program is made from: its name, a tab, and its folder.
func (r Runner) Crates(ctx context.Context) (string, error) {
	text, err := r.cargo(ctx, "metadata", "--format-version=1", "--filter-platform="+rustTargets[r.Platform])
	var metadata struct {
		Packages []struct {
			Name, Source string
			Manifest     string `json:"manifest_path"`
		}
	}
	if err == nil {
		err = json.Unmarshal(text, &metadata)
	}
	var list strings.Builder
	for _, crate := range metadata.Packages {
		if crate.Source != "" {
			fmt.Fprintf(&list, "%s\t%s\n", crate.Name, filepath.Dir(crate.Manifest))
		}
	}
	return list.String(), err
}

func (r Runner) cargo(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "cargo", append([]string{"--locked"}, args...)...)
	var complaint bytes.Buffer
	cmd.Dir, cmd.Stderr = filepath.Join(r.Source, "sandbox", "wasmtime"), &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("build %s with cargo: %w\n%s", RunnerName, err, &complaint)
	}
	return output, nil
}
