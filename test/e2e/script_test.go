package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestScriptsSavedOnWindowsAreNamedAsSuch(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	if err := os.Chmod(sh.Write("crlf.sh", "#!/usr/bin/env sh\r\ncat\r\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	sh.Write("bom.sh", "\ufeff#!/bin/sh\ncat\n")
	sh.Write("input", "a\n")
	sh.Write("app.yaml", "groups: {g: {command: [sh, crlf.sh], files: [crlf.sh]}}")
	for line, want := range map[string]string{
		"exec --file crlf.sh ./crlf.sh": "CRLF",
		"submit app.yaml":               "CRLF",
		"stream --file crlf.sh --mapper crlf.sh --input input --output out": "CRLF",
		"stream --file bom.sh --reducer bom.sh --input input --output out":  "byte order mark",
	} {
		if result := sh.Run(strings.Fields(line)...); result.Status == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %+v", line, result)
		}
	}
}
