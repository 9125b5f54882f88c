package environment

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"path/filepath"

	"github.com/bobbin-run/bobbin/internal/protocol"
)

const condaRecords = "conda-meta"

func isConda(dir string) bool { return exists(filepath.Join(dir, condaRecords)) }

// condaLayout is the folder itself, which has its own interpreter and libraries. Any of its files may name it.
func condaLayout(ctx context.Context, dir string) (*layout, error) {
	l := &layout{homes: homesOf(dir), movable: func(string) bool { return true }}
	// An installation's base environment also holds the downloads and the other environments.
	err := l.add(ctx, source{From: dir, To: ".", Skip: []string{"pkgs", "envs"}})
	if err != nil {
		return nil, err
	}
	l.platform = condaPlatform(l.found)
	if program := filepath.Join(dir, "bin", "python"); exists(program) && l.platform == protocol.Platform {
		l.python, err = describe(ctx, program)
	}
	return l, err
}

// condaPlatform goes by the packages, since conda can install those of another platform.
func condaPlatform(items []item) string {
	platforms := map[string]string{
		"linux-64": "linux/amd64", "linux-aarch64": "linux/arm64", "osx-64": "darwin/amd64", "osx-arm64": "darwin/arm64",
	}
	for _, i := range items {
		if path.Dir(i.name) != condaRecords || path.Ext(i.name) != ".json" {
			continue
		}
		var record struct{ Subdir string }
		text, _ := os.ReadFile(i.from) // Packing says why it cannot be read.
		if json.Unmarshal(text, &record) == nil && platforms[record.Subdir] != "" {
			return platforms[record.Subdir]
		}
	}
	return protocol.Platform
}
