package bundle

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAPythonBundleHoldsOnlySource(t *testing.T) {
	dir := t.TempDir()
	taken := []string{"helpers/text.py", "main.py", "pyproject.toml", "requirements.txt"}
	left := []string{".env", "data.csv", "notes.txt", ".git/hook.py", "venv/pyvenv.cfg", "venv/site.py", "bobbin-sdk/bobbin/agg.py"}
	for _, name := range slices.Concat(taken, left) {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, nil, 0o644) != nil {
			t.Fatal("cannot write", path)
		}
	}
	data, err := Build(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	b, err := Read(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, member := range b.Members() {
		if name, ok := strings.CutPrefix(member.Name, ProgramFolder+"/"); ok && !strings.HasPrefix(name, PythonSDK+"/") {
			names = append(names, name)
		}
	}
	if !slices.Equal(names, taken) {
		t.Errorf("got %q, want %q", names, taken)
	}
}
