package keyfield

import (
	"bytes"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/test/bounded"
)

func TestOrder(t *testing.T) {
	for _, c := range []struct{ options, separator, sorted string }{
		{"", ".", "a a.b b"},
		{"-r", ".", "b ab a"},
		{"-n", ":", "-10 -9.5 -.25 x 0.5 2 010 99999999999999999999999"},
		{"-k2,2nr", ".", "11.14.2.3 11.12.1.2 11.11.4.1 7"},
		{"-k 1,1 -k2,2n", "::", "a::9 a::10 ab::1 b"},
		{"-nr -k2,2 -k1,1r", ".", "b.10 a.10 c.9"},
		{"-k1.2,1.3", ".", "z zab9 aac1 aba"},
		{"-k2", ".", "z z.a z.a.b a.b"},
	} {
		spec, err := Parse(c.options, c.separator)
		if err != nil {
			t.Fatal(err)
		}
		keys := strings.Fields(c.sorted)
		slices.Reverse(keys)
		slices.SortStableFunc(keys, func(a, b string) int {
			return bytes.Compare(spec.AppendOrder(nil, []byte(a)), spec.AppendOrder(nil, []byte(b)))
		})
		if got := strings.Join(keys, " "); got != c.sorted {
			t.Errorf("%q sorts as %s, want %s", c.options, got, c.sorted)
		}
	}
}

func TestNumbersSortByValue(t *testing.T) {
	number := rapid.StringMatching(`-?[0-2]{1,4}(\.[0-2]{1,3})?`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		x, _ := new(big.Rat).SetString(a + "e0") // which keeps a leading zero from meaning octal
		y, _ := new(big.Rat).SetString(b + "e0")
		if got := bytes.Compare(appendNumber(nil, []byte(a)), appendNumber(nil, []byte(b))); got != x.Cmp(y) {
			t.Fatalf("%s compares to %s as %d", a, b, got)
		}
	})
}

func TestBadOptions(t *testing.T) {
	tooMany := strings.Repeat("-k1 ", MaxParts+1)
	for _, options := range []string{"-k", "-k0", "-k1.0", "-k1,2f", "k1", "-u", "-", "-k99999999999", tooMany} {
		if _, err := Parse(options, "\t"); err == nil {
			t.Errorf("%q was accepted", options)
		}
	}
}

// The figures are what the two partitioners of Hadoop 3.5.0 answer for 1,999 reducers.
func TestPartitionsAreHadoops(t *testing.T) {
	spec, err := Parse("-k1,2 -k3.2,3.3", ".")
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string][2]uint32{
		"": {1, 0}, "a": {128, 97}, "11.12.1234.2": {921, 94}, "日本.é.xyz": {1501, 710},
		"a long key with no separator in it": {767, 698},
	} {
		if got := [2]uint32{Hash([]byte(key)) % 1999, spec.Hash([]byte(key)) % 1999}; got != want {
			t.Errorf("%q goes to %v, want %v", key, got, want)
		}
	}
}

func FuzzNoOrderIsTheStartOfAnother(f *testing.F) {
	f.Add("-k2,2nr -k1.2", ".", []byte("ab.10"), []byte("ab.-1.5"))
	f.Add("-nr", "::", []byte("1\x00"), []byte("1"))
	f.Add(strings.Repeat("-k1 ", 1000), "\t", []byte{}, []byte{})
	f.Fuzz(func(t *testing.T, options, separator string, a, b []byte) {
		if separator == "" {
			t.Skip("a job with an empty separator is refused")
		}
		bounded.Run(t, len(options)+MaxParts*(len(a)+len(b)), func() {
			spec, err := Parse(options, separator)
			if err != nil {
				return
			}
			x, y := spec.AppendOrder(nil, a), spec.AppendOrder(nil, b)
			if len(x) != len(y) && (bytes.HasPrefix(x, y) || bytes.HasPrefix(y, x)) {
				t.Errorf("%q and %q have the orders %q and %q", a, b, x, y)
			}
			if spec.Hash(a) >= signBit {
				t.Errorf("%q has a negative hash", a)
			}
		})
	})
}
