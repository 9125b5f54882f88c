package ids

import (
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestContainerIDs(t *testing.T) {
	app := Application{1798185600000, 7}
	for text, want := range map[string]Container{
		"container_1798185600000_0007_01_000001":      {0, app, 1, 1},
		"container_e03_1798185600000_0007_02_1234567": {3, app, 2, 1234567},
	} {
		if got, err := ParseContainer(text); err != nil || got != want {
			t.Errorf("ParseContainer(%q) = %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "container_1_1_1_1", "container_e00_1_0001_01_000001", "container_1_0001_01_000001/..", app.String(),
	} {
		if _, err := ParseContainer(text); err == nil {
			t.Errorf("ParseContainer accepted %q", text)
		}
	}
	if got, err := ParseApplication("application_1798185600000_0007"); err != nil || got != app {
		t.Errorf("ParseApplication = %+v, %v", got, err)
	}
}

func TestNamesAreSafeAsPaths(t *testing.T) {
	for _, name := range []string{"", "..", "a/b", "a b", "-rf", "a\x1b[2Jb", strings.Repeat("a", 201)} {
		if CheckName("user", name) == nil || CheckNode(name) == nil || CheckDigest(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	err := errors.Join(CheckName("user", "Ana.B_2"), CheckNode("rack-1.example.org"),
		CheckDigest(strings.Repeat("0f", 32)))
	if err != nil {
		t.Errorf("a good name was refused: %v", err)
	}
}

// An id that is accepted has exactly one spelling, and a name that is accepted is one harmless part of a path.
func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"application_1798185600000_0007", "container_e03_1798185600000_0007_02_1234567",
		"container_1_0001_4294967297_000001", "Ana.B_2", "rack-1.example.org", "1234:56", strings.Repeat("0f", 32),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		app, appErr := ParseApplication(text)
		if appErr == nil && (app.String() != text || min(app.Cluster, app.Number) < 0) {
			t.Errorf("%q is read as %+v", text, app)
		}
		container, containerErr := ParseContainer(text)
		if containerErr == nil && (container.String() != text || container.Attempt < 0) {
			t.Errorf("%q is read as %+v", text, container)
		}
		if uid, gid, ok := NumericAccount(text); ok && min(uid, gid) < 0 {
			t.Errorf("%q is read as the account %d:%d", text, uid, gid)
		}
		accepted := slices.Contains([]error{
			appErr, containerErr, CheckName("user", text), CheckNode(text), CheckDigest(text),
		}, nil)
		harmless := filepath.IsLocal(text) && text != "." && url.PathEscape(text) == text && text[0] != '-'
		if accepted && !harmless {
			t.Errorf("%q is accepted", text)
		}
	})
}
