package spark

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestSettingsAreReadAsEditorsSaveThem(t *testing.T) {
	const text = "spark.yarn.queue etl\r\nspark.executor.instances=3\r\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\uFEFF" + text, wide} {
		file := filepath.Join(t.TempDir(), "settings")
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		j := Job{Options: []Option{{"--properties-file", &file}}}
		if err := j.Complete(
			&Install{},
		); err != nil || j.Setting("spark.yarn.queue") != "etl" ||
			j.Setting("spark.executor.instances") != "3" {
			t.Errorf("%q was read as %q: %v", saved, j.Properties, err)
		}
	}
}
