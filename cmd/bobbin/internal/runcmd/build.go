package runcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/internal/resource"
)

const bundleSuffix = ".bobbin"

func newBuildCommand(inv *invocation) *cobra.Command {
	var output string
	var native bool
	programs := programFlags{}
	cmd := &cobra.Command{
		Use:   "build DIR",
		Short: "Compile a job and pack it as a bundle",
		Long: `Compile a job and pack it as a bundle, which runs without the compiler. Go and Rust
become WebAssembly, unless --native is given.

A streaming job's WASI modules are packed too: name them with --mapper, --combiner and
--reducer in place of DIR, or put mapper.wasm, combiner.wasm and reducer.wasm in DIR.`,
		Example: "  bobbin build wordcount -o wordcount.bobbin\n  bobbin build --mapper words.wasm --reducer sum.wasm -o wordcount.bobbin",
		Args:    command.Arity(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			build := func() ([]byte, error) { return inv.build(cmd.Context(), args[0], native) }
			switch given := programs.any(); {
			case given && (len(args) > 0 || output == ""):
				return command.Usagef("with --mapper, --combiner or --reducer, give no DIR, and name the bundle with -o")
			case given && native:
				return command.Usagef("--native is for a job's source, and not for wasm modules")
			case given:
				build = programs.pack
			case len(args) == 0:
				return command.UsageError{Err: command.Arity(1, 1)(cmd, args)}
			}
			if output == "" {
				output = jobName(args[0]) + bundleSuffix
			}
			if err := checkBundleTarget(output); err != nil {
				return err
			}
			data, err := build()
			if err != nil {
				return err
			}
			err = command.ReplaceFile(output, 0o644, func(f *os.File) error {
				_, err := f.Write(data)
				return err
			})
			if err != nil {
				return fmt.Errorf("write %s: %w", output, command.Cause(err))
			}
			digest, err := client.Digest(bytes.NewReader(data))
			if err != nil {
				return err
			}
			return inv.Done(map[string]any{"path": output, "digest": digest, "size_bytes": len(data)},
				"Wrote %s (%v).", output, resource.Bytes(len(data)))
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "`file` to write (default: the folder's name and "+bundleSuffix+")")
	registerNative(cmd, &native)
	programs.register(cmd, "`module` and arguments of a streaming job's %s")
	return cmd
}

func registerNative(cmd *cobra.Command, native *bool) {
	cmd.Flags().BoolVar(native, "native", false, "compile a Go or Rust job to machine code, which is faster than wasm")
}

func (inv *invocation) build(ctx context.Context, dir string, native bool) ([]byte, error) {
	inv.Console.Note("Building %s", dir)
	if native {
		return bundle.BuildNative(ctx, dir)
	}
	return bundle.Build(ctx, dir)
}

// jobName is what to call the job in a folder or a bundle.
func jobName(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return strings.TrimSuffix(filepath.Base(path), bundleSuffix)
}

// checkBundleTarget lets a build replace an earlier one, and nothing else.
func checkBundleTarget(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file: give -o a name like job%s", path, bundleSuffix)
	case info.Size() == 0 || strings.HasSuffix(path, bundleSuffix):
		return nil
	}
	if _, err := readBundle(path); errors.Is(err, bundle.ErrNotBundle) {
		return fmt.Errorf("%s exists and is not a bundle: give -o another name, or remove it", path)
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// loadJob returns the bundle in a file, or builds the one of a folder.
func (inv *invocation) loadJob(ctx context.Context, path string, native bool) ([]byte, error) {
	if isFolder(path) {
		return inv.build(ctx, path, native)
	}
	return readBundle(path)
}

func readBundle(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("job %s: %w", path, command.Cause(err))
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: %w but a device, a pipe or a folder", path, bundle.ErrNotBundle)
	case strings.HasSuffix(path, ".go"):
		return nil, fmt.Errorf("%s: %w but Go source: name its folder, %s", path, bundle.ErrNotBundle, filepath.Dir(path))
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err := bundle.Read(f, info.Size()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, err
}
