// Package script finds scripts that were saved in a form which Unix cannot run as
// written: with CRLF line ends, or with a byte order mark before the #!. Left to the
// system, such a script is "not found", or runs with a stray byte in every line.
package script

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// maxFirstLine is how much of a file is looked at.
const maxFirstLine = 4096

var shells = []string{"sh", "bash", "dash", "ksh", "zsh"}

// Check returns an error if a command would run such a script from dir, as its
// program or through a shell. It looks at no file outside dir.
func Check(dir string, argv []string) error {
	if len(argv) == 0 {
		return nil
	}
	program := argv[0][strings.LastIndexByte(argv[0], '/')+1:]
	if !slices.Contains(shells, program) {
		return checkFile(dir, argv[0], strings.Contains(argv[0], "/"))
	}
	operand := 1 + slices.IndexFunc(argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	switch {
	case operand == 0:
		return nil
	case argv[operand-1] == "-c":
		return CheckLine(dir, argv[operand])
	}
	return checkFile(dir, argv[operand], true)
}

// CheckLine is [Check] for a shell's command line. It looks only at the first
// pipeline, since that may be what repairs the scripts of later ones.
func CheckLine(dir, line string) error {
	if end := strings.IndexAny(line, ";&\n"); end >= 0 {
		line = line[:end]
	}
	for command := range strings.SplitSeq(line, "|") {
		if err := Check(dir, strings.Fields(command)); err != nil {
			return err
		}
	}
	return nil
}

// checkFile takes a file without a #! line for a script only if it is sure to be run.
// It leaves a file that cannot be read for whatever runs it to report.
func checkFile(dir, name string, sureToRun bool) error {
	file, err := os.OpenInRoot(dir, name)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, maxFirstLine))
	head, marked := bytes.CutPrefix(head, []byte("\ufeff"))
	first, _, _ := bytes.Cut(head, []byte("\n"))
	isText := bytes.IndexByte(first, 0) < 0
	isScript := bytes.HasPrefix(first, []byte("#!")) || sureToRun && isText
	switch crlf := bytes.HasSuffix(first, []byte("\r")); {
	case !isScript:
		return nil
	case crlf && marked:
		return fmt.Errorf("the script %s has Windows line ends (CRLF) and a byte order mark (BOM): %s", name, advice)
	case crlf:
		return fmt.Errorf("the script %s has Windows line ends (CRLF): %s", name, advice)
	case marked:
		return fmt.Errorf("the script %s begins with a byte order mark (BOM): %s", name, advice)
	}
	return nil
}

const advice = "save it with LF line ends and no BOM, or convert it with dos2unix"
