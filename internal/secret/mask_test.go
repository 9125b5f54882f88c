package secret

import (
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func maskOf(texts ...string) *Mask {
	var values []Value
	for _, text := range texts {
		values = append(values, Value{Data: []byte(text)})
	}
	return NewMask(values)
}

func TestHide(t *testing.T) {
	mask := maskOf("hunter2", "hunter2000", "{\n  \"key\": \"abcdef\"\n}\n")
	for text, want := range map[string]string{
		"pw=hunter2;":                     "pw=[secret];",
		"hunter2000 hunter200 hunter":     "[secret] [secret]00 hunter",
		"{\n  \"key\": \"abcdef\"\n}\n":   "[secret]\n",
		"> {\n> \"key\": \"abcdef\"\n> }": "> {\n> [secret]\n> }",
	} {
		if got := mask.Hide(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestAStreamIsHiddenAlikeHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[ab]{4,7}`), 1, 5).Draw(t, "values")
		pieces := rapid.SliceOf(rapid.StringMatching(`[abc]{0,9}`)).Draw(t, "pieces")
		var want strings.Builder
		for rest := strings.Join(pieces, ""); rest != ""; {
			size, shown := 1, rest[:1]
			for _, value := range values {
				if strings.HasPrefix(rest, value) && len(value) > size {
					size, shown = len(value), Marker
				}
			}
			want.WriteString(shown)
			rest = rest[size:]
		}
		var readers []io.Reader
		for _, piece := range pieces {
			readers = append(readers, strings.NewReader(piece))
		}
		got, err := io.ReadAll(maskOf(values...).Reader(io.MultiReader(readers...)))
		if err != nil || string(got) != want.String() {
			t.Fatalf("got %q and %v, want %q", got, err, want.String())
		}
	})
}

func TestAStreamIsNotHeldUp(t *testing.T) {
	source, sink := io.Pipe()
	defer source.Close()
	go io.WriteString(sink, "50% done, hunt") //nolint:errcheck // The read shows what arrived.
	buffer := make([]byte, 100)
	n, _ := maskOf("hunter2").Reader(source).Read(buffer)
	if got := string(buffer[:n]); got != "50% done, " {
		t.Errorf("got %q", got)
	}
}
