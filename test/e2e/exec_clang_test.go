//go:build clang

package e2e

import (
	"os/exec"
	"testing"
)

func TestTallyExample(t *testing.T) {
	t.Parallel()
	tally := once(t, "tally.wasm", func(path string) *exec.Cmd {
		return exec.Command("clang", "--target=wasm32-wasi", "-O2", "-std=c17",
			"-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror",
			"-o", path, "examples/tally/tally.c")
	})
	sh := NewShell(t)
	sh.Write("book.txt", "one two\n\tthree  \nfour")
	sh.Run("exec", "--file", "book.txt", tally, "book.txt").expect(t, 0, "^2 4 21 book.txt\n$", "")
	sh.Run("exec", "--stdin", "book.txt", tally).expect(t, 0, "^2 4 21 -\n$", "")
	sh.Run("exec", tally, "book.txt").expect(t, 1, "^$", "book.txt: No such file or directory\n$")
}
