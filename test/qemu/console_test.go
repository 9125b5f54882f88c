//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestVerdict(t *testing.T) {
	const start, a, b = "boot\r\n### suite p\r\n", "--- PASS: TestA (1s)\r\n", "--- PASS: TestB (1s)\r\n"
	for _, test := range []struct{ console, want string }{
		{start + a + b + "### status 0\r\n", "<nil>"},
		{"Kernel panic\r\n", "p did not run to its end"},
		{start + a + b, "p did not run to its end"},
		{start + a + b + "### status 2\r\n", "exited with status 2"},
		{start + a + "### status 0\r\n", "TestB did not pass"},
		{start + a + "    " + b + "### status 0\r\n", "TestB did not pass"},
		{start + a + b + "    --- SKIP: TestB/x (0s)\r\n### status 0\r\n", "skipped: TestB/x"},
	} {
		c := newConsole([]suite{{importPath: "p", tests: []string{"TestA", "TestB"}}}, io.Discard, false)
		for _, char := range test.console { // A serial line splits its writes anywhere.
			fmt.Fprint(c, string(char))
		}
		if got := fmt.Sprint(c.verdict()); !strings.Contains(got, test.want) {
			t.Errorf("after %q: got %q, want %q", test.console, got, test.want)
		}
	}
}
