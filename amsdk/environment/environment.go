// Package environment packs a venv or a conda folder so that it runs on any node of its
// platform, as one of a launch's archives.
//
// Packs are kept in the user's cache, and found again by the names, sizes and times of their files.
package environment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/upload"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// ArchiveName is what a launch calls its environment.
const ArchiveName = "ENVIRONMENT"

// An Environment is a pack in the user's cache.
type Environment struct {
	// Platform is that of the nodes that can run it, such as "linux/amd64".
	Platform string
	digests  []string
	store    store
}

// Notes is told of slow work and of what a pack lacks, unless it is nil.
type Notes func(format string, args ...any)

// Printf calls n, if there is one.
func (n Notes) Printf(format string, args ...any) {
	if n != nil {
		n(format, args...)
	}
}

// Check says why dir is no environment, if it is none. It is quick.
func Check(dir string) error {
	_, err := os.Stat(dir)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the environment %s: %w", dir, failed.Err)
	}
	if !isVenv(dir) && !isConda(dir) {
		return fmt.Errorf("the environment %s has no %s and no %s: name the top folder of a venv or of a conda environment",
			dir, venvConfig, condaRecords)
	}
	return nil
}

// Pack returns the pack of a venv or a conda folder, which it makes unless the folder is unchanged. It only reads the folder.
func Pack(ctx context.Context, dir string, notes Notes) (*Environment, error) {
	if err := Check(dir); err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s, err := openStore()
	if err != nil {
		return nil, err
	}
	return s.pack(ctx, absolute, "", "the environment "+dir, notes, func() (*layout, error) {
		if isVenv(absolute) {
			return venvLayout(ctx, absolute)
		}
		return condaLayout(ctx, absolute)
	})
}

// OfInterpreter is [Pack] for all that a Python program can import: its venv, its conda folder, or else its
// own installation. The pack leaves out each folder whose path ends in without.
func OfInterpreter(ctx context.Context, python, without string, notes Notes) (*Environment, error) {
	answer, err := exec.CommandContext(ctx, python, "-I", "-c", "import sys; print(sys.prefix, end='')").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", python, err)
	}
	s, err := openStore()
	if err != nil {
		return nil, err
	}
	prefix := string(answer)
	return s.pack(ctx, prefix, without, "the Python environment "+prefix, notes, func() (l *layout, err error) {
		switch {
		case isVenv(prefix):
			l, err = venvLayout(ctx, prefix)
		case isConda(prefix):
			l, err = condaLayout(ctx, prefix)
		default:
			l, err = bareLayout(ctx, python, true)
		}
		for i := 0; err == nil && i < len(l.found); i++ {
			l.found[i].watched = l.found[i].watched || strings.Contains(l.found[i].name+"/", "/"+without+"/")
		}
		return l, err
	})
}

// OfFolder is [Pack] for a program that runs wherever its folder is, such as a JDK. It takes those of the
// folder's parts that exist, less the paths in them that match a pattern of skip.
func OfFolder(ctx context.Context, dir string, parts, skip []string, notes Notes) (*Environment, error) {
	s, err := openStore()
	if err != nil {
		return nil, err
	}
	parts = slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return !exists(filepath.Join(dir, part)) })
	return s.pack(ctx, dir, fmt.Sprint(parts, skip), dir, notes, func() (l *layout, err error) {
		l = &layout{platform: protocol.Platform, movable: func(string) bool { return false }}
		for i := 0; err == nil && i < len(parts); i++ {
			err = l.add(ctx, source{From: filepath.Join(dir, parts[i]), To: parts[i], Skip: skip})
		}
		return l, err
	})
}

// An Uploader stores a blob on a cluster, as a client.Client does.
type Uploader interface {
	Upload(ctx context.Context, r io.ReaderAt, size int64) (string, error)
}

// Upload stores e on a cluster, unless it is there, and returns it for a launch's Archives.
func (e *Environment) Upload(ctx context.Context, to Uploader) (*pb.Archive, error) {
	for _, digest := range e.digests {
		if err := upload.Known(ctx, to, e.store.piece(digest), digest); err != nil {
			return nil, fmt.Errorf("upload the environment: %w", err)
		}
	}
	return &pb.Archive{Name: ArchiveName, Digests: slices.Clone(e.digests), Bin: "bin"}, nil
}
