package relocate_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/relocate"
)

// installed returns a C string as conda leaves it, which was built in a folder with a name of 255 bytes.
func installed(text, folder string) string {
	return strings.ReplaceAll(text, "@", folder) + strings.Repeat("\x00", 1+strings.Count(text, "@")*(255-len(folder)))
}

func TestAFileNamesItsNewFolder(t *testing.T) {
	const from = "/home/env"
	for _, to := range []string{"/e", "/a/much/longer/place"} {
		for file, want := range map[string]string{
			"#!/home/env/bin/python -I/home/env/include":  "#!" + to + "/bin/python -I" + to + "/include",
			"/home/env2 /old/home/env /home/env":          "/home/env2 /old/home/env " + to,
			"\x01" + installed(" @/lib:@", from) + "\x02": "\x01" + installed(" @/lib:@", to) + "\x02",
			installed("@/a", from) + installed("@", from): installed("@/a", to) + installed("@", to),
			"/home/env/no padding\x00next":                "/home/env/no padding\x00next",
		} {
			var got strings.Builder
			content, edits := relocate.Cut([]byte(file), from)
			if err := edits.Copy(&got, bytes.NewReader(content), to); err != nil || got.String() != want {
				t.Errorf("%q became %q, %v; want %q", file, got.String(), err, want)
			}
		}
	}
}

func TestEditsThatDoNotFitAreRefused(t *testing.T) {
	for _, edits := range []relocate.Edits{"+9", "+x", "?0", "+"} {
		if err := edits.Copy(new(bytes.Buffer), strings.NewReader("text"), "/to"); err == nil {
			t.Errorf("%q was carried out", edits)
		}
	}
}
