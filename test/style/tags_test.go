package style

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// The linter passes over a file whose tag it was not given, and says nothing.
func TestTheLinterKnowsEveryBuildTag(t *testing.T) {
	var config struct {
		Run struct {
			Tags []string `yaml:"build-tags"`
		}
	}
	text, err := os.ReadFile(filepath.Join(root, ".golangci.yml"))
	if err == nil {
		err = yaml.Unmarshal(text, &config)
	}
	if err != nil {
		t.Fatal(err)
	}
	known := append(config.Run.Tags, "darwin", "linux", "unix", "wasip1")
	constraint, word := regexp.MustCompile(`(?m)^//go:build (.*)`), regexp.MustCompile(`\w+`)
	for _, path := range sources(t) {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range constraint.FindAllStringSubmatch(string(source), 1) {
			for _, tag := range word.FindAllString(line[1], -1) {
				if !slices.Contains(known, tag) {
					t.Errorf("%s: add the tag %s to build-tags in .golangci.yml, and a step for it to .ci/run", path, tag)
				}
			}
		}
	}
}

// sources returns the repository's Go files, without those in testdata.
func sources(t *testing.T) (paths []string) {
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(path, ".go"):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}
