package input

import (
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/internal/storage"
)

func TestGlobs(t *testing.T) {
	dir := tree(t, "a.csv", "b.txt", "x[1].csv", ".hidden.csv", "_logs/c.csv", "2025/d.csv", "2026/e.csv", "2026/may/f.csv")
	expectListings(t, dir, map[string]string{
		"*.csv":          "a.csv x[1].csv",
		"x[1].csv":       "x[1].csv",
		"[!a].*":         "b.txt",
		"{a,b}.{csv,tx}": "a.csv",
		"202?":           "2025/d.csv 2026/e.csv 2026/may/f.csv",
		"*/*.csv":        "2025/d.csv 2026/e.csv",
		"**/**/[d-f].*":  "2025/d.csv 2026/e.csv 2026/may/f.csv",
		"2026/**":        "2026/e.csv 2026/may/f.csv",
		"2026/**/*":      "2026/e.csv 2026/may/f.csv",
		"_*/*":           "_logs/c.csv",
		"*.json":         "error: the input *.json matches nothing",
		"gone/*":         "error: the input gone/* matches nothing",
		"[":              "error: the input [ matches nothing",
	})
}

func TestBraces(t *testing.T) {
	dir := tree(t, "g/a/a", "g/a/_x", "g/a/b", "g/b", "g/c/d", "g/{id}/e", "g/{x,y}", "g/,")
	expectListings(t, dir, map[string]string{
		"g/{a,a/a}":       "g/a/a g/a/b",
		"g/{a,a/_x}":      "g/a/_x g/a/a g/a/b",
		"g/{b,c/d}":       "g/b g/c/d",
		"g/{./b,c/{d,e}}": "g/b g/c/d",
		"g/{,a}/b":        "g/a/b g/b",
		"g/{b}":           "g/b",
		"g/{id}/{e,f}":    "g/{id}/e",
		"g/{x,y}":         "g/{x,y}",
		`g/{\,,b}`:        "g/, g/b",
		"g/{[,],b}":       "g/, g/b",
		"g/{b,../g/c}":    "error: the input g/{b,../g/c}: a pattern cannot lead upward",
	})
	for glob, want := range map[string]string{
		strings.Repeat("{a,b}", 11):                         "more than 1024 names",
		"{" + strings.Repeat("{a,b}", 10) + ",c}":           "more than 1024 names",
		strings.Repeat("{a,", 40) + strings.Repeat("}", 40): "nested more than",
		strings.Repeat("*", maxGlob+1):                      "longer than",
	} {
		if got := listed(storage.Local{}, dir, glob); !strings.Contains(got, want) {
			t.Errorf("%.40s: got %.300q, want %q", glob, got, want)
		}
	}
}

func TestSplitGlob(t *testing.T) {
	for text, want := range map[string][2]string{
		"*.csv":           {".", "*.csv"},
		"/a*/b":           {"/", "a*/b"},
		"a/b":             {"a/b", ""},
		"{/a,/b}/c":       {"/", "{/a,/b}/c"},
		"{/a,b}":          {"{/a,b}", ""},
		"s3://bucket/a/*": {"s3://bucket/a", "*"},
		"hdfs://[::1]/*":  {"hdfs://[::1]", "*"},
	} {
		if base, pattern := SplitGlob(text); [2]string{base, pattern} != want {
			t.Errorf("%s: got %q and %q", text, base, pattern)
		}
	}
}

// selects is a slow and plain model: a pattern selects a file if it matches the file or a folder above it.
func selects(pattern, names []string) bool {
	switch {
	case len(pattern) == 0:
		return true
	case len(names) == 0:
		return false
	case pattern[0] == anyDepth && len(pattern) > 1:
		return selects(pattern[1:], names) || selects(pattern, names[1:])
	}
	matches, _ := path.Match(pattern[0], names[0])
	return matches && selects(pattern[1:], names[1:])
}

func TestAGlobSelectsWhatAnyOfItsAlternativesDoes(t *testing.T) {
	all := []string{"a/a/a", "a/a/b", "a/ab", "a/b/a", "ab", "b/a", "b/b/b"}
	dir := tree(t, all...)
	pattern := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "*", "?", "a*", anyDepth}), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		alternatives := rapid.SliceOfN(pattern, 1, 3).Draw(t, "alternatives")
		var joined, want []string
		for _, names := range alternatives {
			joined = append(joined, strings.Join(names, "/"))
		}
		for _, file := range all {
			if slices.ContainsFunc(alternatives, func(p []string) bool { return selects(p, strings.Split(file, "/")) }) {
				want = append(want, file)
			}
		}
		got := listed(storage.Local{}, dir, "{"+strings.Join(joined, ",")+"}")
		if got != strings.Join(want, " ") && (want != nil || !strings.HasSuffix(got, "matches nothing")) {
			t.Fatalf("%q: got %q, want %q", joined, got, want)
		}
	})
}

func FuzzGlob(f *testing.F) {
	for _, seed := range []string{"{a,a/a}", "**/[!a-c]*/{x,{y,}}", `\{[{]}`, "s3://b/{", "{/a,/b}", "{,}/{,}"} {
		f.Add(seed)
	}
	dir := tree(f, "a/a/a", "a/_x", "b", "{x}/[y]")
	f.Fuzz(func(t *testing.T, text string) {
		base, pattern := SplitGlob(text)
		if pattern == "" && base != text || !strings.HasSuffix(text, pattern) {
			t.Errorf("%q is split into %q and %q", text, base, pattern)
		}
		if alternatives, err := expandBraces(text); err == nil && (len(alternatives) == 0 || len(alternatives) > maxAlternatives) {
			t.Errorf("%q stands for %d patterns", text, len(alternatives))
		}
		files, _ := Walk(storage.Local{}, []Selection{{Path: dir, Pattern: text}})
		for i, file := range files {
			if !strings.HasPrefix(file.Path, dir+"/") || i > 0 && files[i-1].Path >= file.Path {
				t.Errorf("%q gives %s, which is outside, out of order or a repeat", text, file.Path)
			}
		}
	})
}
