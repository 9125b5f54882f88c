package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/auth"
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
	return sh.Script(script)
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

func TestTheGuideForManyTeamsMakesValidConfigs(t *testing.T) {
	const page = "docs/shared-cluster.md"
	sh, text := NewShell(t), string(must(os.ReadFile(Repo(page))))
	follow(t, sh, page, "1. Write the files")
	yamlOf := func(section string) string {
		block := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(manual.Section(text, section))
		if block == nil {
			t.Fatalf("%s has no YAML under %q", page, section)
		}
		return block[1]
	}
	hash := auth.Hash(strings.TrimSpace(sh.Read("bobbin.token")))
	manager, _, _ := strings.Cut(sh.Read("prod/resourcemanager-2.yaml"), "\nscheduler:")
	sh.Write("manager.yaml", manager+"\n"+strings.Replace(yamlOf("2. Configure the ResourceManagers"), "HASH", hash, 1))
	sh.Write("node.yaml", sh.Read("prod/node-2.yaml")+yamlOf("3. Configure the nodes"))
	sh.Must("config", "check", "manager.yaml", "node.yaml")
}
