package appspec

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func group(name string, after ...string) Group {
	return Group{Name: name, Command: []string{"true"}, Instances: 1, After: after}
}

func TestValidateOrder(t *testing.T) {
	for want, groups := range map[string][]Group{
		"<nil>":                           {group("c", "a", "b"), group("b", "a"), group("a")},
		"1 to 100 groups":                 nil,
		"two groups are called a":         {group("a"), group("a")},
		`after "z", and there is no such`: {group("a", "z")},
		"from starting: a":                {group("a", "a")},
		"from starting: b, c":             {group("a"), group("b", "c"), group("c", "a", "b")},
		"name a program":                  {group("a"), {Name: "b"}},
	} {
		if got := fmt.Sprint(Spec{Groups: groups}.Validate()); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFaultsAreRefusedWithTheirLine(t *testing.T) {
	for groups, want := range map[string]string{
		"a: {command: [x], colour: red}":                                                    "colour",
		"a: {command: [x], after: [a]}":                                                     "cycle",
		"a: {command: [x], files: [missing]}":                                               "no such file",
		"a: {command: [x], memory: 9000000TiB}":                                             "",
		"a: {command: [x], outputs: [../up]}":                                               "inside the working directory",
		"a: {command: [x], ports: [a-b]}":                                                   "port name",
		"a: {command: [x], ports: [a], network: none}":                                      "host's network",
		"a: {command: [x], service: true, gang: true}":                                      "a service",
		"a: {command: [x], label: x, labels: [y]}":                                          "one label",
		"a: {command: [x], after: [b]}\n  b: {command: [x], outputs: [o], instances: 1001}": "at most 1000",
	} {
		path := filepath.Join(t.TempDir(), "app.yaml")
		if err := os.WriteFile(path, []byte("groups:\n  "+groups), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); !strings.Contains(fmt.Sprint(err), want) || !strings.Contains(fmt.Sprint(err), "app.yaml:2") {
			t.Errorf("%s: %v", groups, err)
		}
	}
}
