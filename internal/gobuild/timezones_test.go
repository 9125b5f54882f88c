package gobuild

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

func buildGuest(t *testing.T, body string) []byte {
	dir := t.TempDir()
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module guest\ngo 1.26\n"), 0o644),
		os.WriteFile(filepath.Join(dir, "main.go"), []byte(`package main; import "time"; func main() {`+body+`}`), 0o644),
	)
	if err != nil {
		t.Fatal(err)
	}
	module, err := Build(t.Context(), dir, true)
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func TestAGuestBringsTimeZonesOnlyIfItLoadsOne(t *testing.T) {
	if bytes.Contains(buildGuest(t, `println(time.Now().String())`), []byte("Europe/Berlin")) {
		t.Error("a program that loads no zone has the database")
	}

	built := buildGuest(t, `
		zone, err := time.LoadLocation("Europe/Berlin")
		if err != nil {
			panic(err)
		}
		print(time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC).In(zone).Format("15:04 MST"))`)
	module, err := wasm.Load(t.Context(), wasmtest.Folder(t, built))
	if err != nil {
		t.Fatal(err)
	}
	defer module.Close(t.Context())
	var out strings.Builder
	if _, err := module.Run(t.Context(), wasm.Command{Stderr: &out}); err != nil || out.String() != "14:00 CEST" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
