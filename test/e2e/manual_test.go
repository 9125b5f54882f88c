package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/manual"
)

// follow runs the shell blocks of some sections of a page, as a reader would type them.
func follow(t *testing.T, sh *Shell, page string, sections ...string) string {
	text := string(must(os.ReadFile(Repo(page))))
	script := "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
	for _, section := range sections {
		blocks := manual.Script(manual.Section(text, section))
		if blocks == "" {
			t.Fatalf("%s has no commands under %q", page, section)
		}
		script += blocks
	}
	cmd := exec.CommandContext(t.Context(), "bash", "-e", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr = sh.Dir, sh.env, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v, after:\n%s", err, out)
	}
	return string(out)
}

func TestTheREADMEsTour(t *testing.T) {
	sh := NewShell(t)
	sh.Write("README.md", "one two two\n")
	out := follow(t, sh, "README.md", "Your own job", "Any program")
	if !strings.Contains(out, "two\t2") || !strings.Contains(out, "task 3 of 4") {
		t.Errorf("the commands printed:\n%s", out)
	}
}

func TestTheDeploymentGuide(t *testing.T) {
	sh := NewShell(t)
	follow(t, sh, "docs/deployment.md", "On one machine", "Users and their data")
	if file := sh.Read("ana.yaml"); !strings.Contains(file, "token:") {
		t.Errorf("the new user's client file is %q", file)
	}
}
