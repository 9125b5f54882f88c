package script

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheckLine(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"good.sh":  "#!/bin/sh\nprintf 'a\r\n'\n",
		"crlf.py":  "#!/usr/bin/env python3\r\nprint(1)\r\n",
		"bom.sh":   "\ufeff#!/bin/sh\ncat\n",
		"both.sh":  "\ufeff#!/bin/sh\r\ncat\r\n",
		"plain.sh": "echo a\r\n",
		"sort":     "data\r\n",
		"binary":   "\x7fELF\x00\r\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const accepted = "<nil>"
	for line, want := range map[string]string{
		"crlf.py -x":                       "crlf.py has Windows line ends (CRLF):",
		"./bom.sh":                         "./bom.sh begins with a byte order mark",
		"both.sh":                          "(CRLF) and a byte order mark",
		"cat | ./crlf.py":                  "CRLF",
		"./plain.sh":                       "CRLF",
		"/bin/bash -e plain.sh":            "CRLF",
		"sh -c ./crlf.py":                  "CRLF",
		"./good.sh crlf.py":                accepted,
		"python3 crlf.py":                  accepted,
		"dos2unix crlf.py && ./crlf.py":    accepted,
		"sort | ./binary | ./missing | sh": accepted,
		"":                                 accepted,
	} {
		if got := fmt.Sprint(CheckLine(dir, line)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}
