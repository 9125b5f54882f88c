package registry

import (
	"strconv"
	"strings"
	"testing"
)

// A reference that is accepted means what it says: no part of it is dropped or rounded.
func FuzzParseReference(f *testing.F) {
	for _, text := range []string{
		"wordcount", "wordcount@2", "ana/wordcount@07", "wordcount@99999999999", "a/b/c", "a@1@2",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := parseReference(text)
		if err != nil {
			return
		}
		name, version, hasVersion := strings.Cut(text, "@")
		n, _ := strconv.Atoi(version)
		if n != int(ref.version) || hasVersion != (n > 0) || (name != ref.name && name != ref.owner+"/"+ref.name) {
			t.Errorf("%q is read as %+v", text, ref)
		}
	})
}
