package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/resource"
)

type team struct {
	Name    string            `yaml:"name"`
	Count   int               `yaml:"count"`
	Weight  float64           `yaml:"weight"`
	Kind    string            `yaml:"kind" config:"enum"`
	Patient bool              `yaml:"patient"`
	Wait    time.Duration     `yaml:"wait"`
	Size    resource.Resource `yaml:",inline"`
	Teams   []team            `yaml:"teams"`
}

func (c *team) Validate() error {
	for i := range c.Teams {
		if err := c.Teams[i].Validate(); err != nil {
			return At(err, "teams", i)
		}
	}
	if c.Count < 0 {
		return At(errors.New("must not be negative"), "count")
	}
	return nil
}

func TestDecode(t *testing.T) {
	const text = "---\nmemory: 2g\ncpu: 0.5\nwait: 90s\nteams:\n  - &a {name: a, count: 2}\n  - {<<: *a, name: b}\n"
	want := team{
		Name: "default", Wait: 90 * time.Second, Size: resource.Resource{Memory: 2 * resource.GiB, CPU: 500},
		Teams: []team{{Name: "a", Count: 2}, {Name: "b", Count: 2}},
	}
	for _, text := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), text + "---\n"} {
		got := team{Name: "default"}
		if err := Decode("f", []byte(text), &got); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestValuesMeanWhatTheyLookLike(t *testing.T) {
	for text, want := range map[string]team{
		"count: 010":                        {Count: 10},
		"count: 08":                         {Count: 8},
		"count: 000":                        {},
		`count: " 2"`:                       {Count: 2},
		"count: 1e3":                        {Count: 1000},
		"count: 2.0":                        {Count: 2},
		"count: 0x10":                       {Count: 16},
		`weight: "2"`:                       {Weight: 2},
		"weight: 010":                       {Weight: 10},
		"weight: 00.5":                      {Weight: 0.5},
		`patient: "TRUE"`:                   {Patient: true},
		"wait: 0":                           {},
		"{kind: FAIR, name: FAIR}":          {Kind: "fair", Name: "FAIR"},
		"{count: &n 010, name: *n}":         {Count: 10, Name: "010"},
		`{cpu: 010, resources: {gpu: 010}}`: {Size: resource.Resource{CPU: 10_000, Named: map[string]int64{"gpu": 10}}},
	} {
		var got team
		if err := Decode("f", []byte(text), &got); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

var faults = map[string]string{
	"name: a\ncuont: 1":       `f:2: unknown key "cuont"; did you mean "count"?`,
	"zebra: 1":                `f:1: unknown key "zebra"; the keys here are count, cpu,`,
	"{name:hunter2}":          `f:1: unknown key "name:..."`,
	"name: a\nname: b":        `f:2: key "name" is already set on line 1`,
	"count: 1.5":              "f:1: count must be a whole number",
	"count: ''":               "f:1: count must be a whole number",
	"weight: '1,5'":           "f:1: weight must be a number",
	"memory: 512":             "f:1: memory: 512 has no unit",
	"teams:\n - disk: '4096'": "f:2: disk: 4096 has no unit",
	"patient: maybe":          "f:1: patient must be true or false",
	"wait: 90":                "f:1: wait must be a duration",
	"\nmemory: lots":          `f:2: memory: "lots" is not a size`,
	"teams: a":                "f:1: teams must be a list",
	"teams:\n -\n":            "f:2: the list has an empty entry",
	"just text":               "f:1: the file must be keys and values",
	"teams:\n\t- name: a":     "f:2: the line is indented with a tab",
	"name: a\n---\nname: b":   "f:2: a second document",
	"name: a\ncount: 1: 2\n":  "f:2: mapping values",
	"&a {teams: [*a]}":        "expands to more than",
	"teams:\n - {}\n - name: b\n   count: -1\n": "f:4: teams[1].count: must not be negative",
}

func TestErrorsNameLineAndCause(t *testing.T) {
	for text, want := range faults {
		if err := Decode("f", []byte(text), &team{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestOversizedFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	if err := os.WriteFile(path, make([]byte, MaxSize+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := Load(path, &team{}); err == nil || !strings.Contains(err.Error(), "limit of 4MiB") {
		t.Errorf("got %v", err)
	}
}

func TestSlipsFromPasting(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\nname: a\n```\n":    "f:1: the line is a Markdown fence",
		"a: 1\nname:\u00a0a\nb: 2\n": "f:2: the line has a no-break space",
	} {
		if err := Decode("f", []byte(text), &team{}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for text := range faults {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := Decode("f", data, &team{}); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
