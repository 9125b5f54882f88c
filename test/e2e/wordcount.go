package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Text returns about size bytes of words with a skewed distribution, the same for
// the same seed. It has both kinds of line end, several kinds of space, words that
// are not ASCII or not UTF-8, one very long line, and no final line break.
func Text(seed uint64, size int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	ranks := rand.NewZipf(random, 1.1, 1, 50_000)
	suffixes := []string{"", "", "", "é", "", "\xff", "", "語", "\xc3", "\x01", `"`}
	gaps := []string{" ", " ", " ", " ", " ", "  ", "\t", "\u00a0", "\n", "\r\n", "\n\n"}
	const withinLine = 8 // the gaps before this one
	var text strings.Builder
	for text.Len() < size {
		rank := ranks.Uint64()
		choices := gaps
		if at := text.Len(); at > size/2 && at < size*3/4 {
			choices = gaps[:withinLine]
		}
		text.WriteString(strconv.FormatUint(rank, 36) + suffixes[rank%uint64(len(suffixes))] + choices[random.IntN(len(choices))])
	}
	return text.String() + "end"
}

// Dictionary returns about 40 MB of English, with a few bytes that are not UTF-8.
func Dictionary() ([]byte, error) {
	f, err := os.Open("/usr/share/dictd/gcide.dict.dz")
	if err != nil {
		return nil, fmt.Errorf("%w: install Debian's dict-gcide", err)
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipped)
}

// CountWords is word count as anyone would write it in Go: the reference for
// results and for speed. It writes TSV, sorted by word.
func CountWords(out io.Writer, in io.Reader) error {
	counts := map[string]int{}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		for word := range strings.FieldsSeq(lines.Text()) {
			counts[word]++
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	w := bufio.NewWriter(out)
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(w, "%s\t%d\n", word, counts[word])
	}
	return w.Flush()
}

// CheckWordCount fails the test unless the folder output holds exactly what
// [CountWords] gives for the file input, in sorted parts beside _SUCCESS. It
// returns the number of parts.
func CheckWordCount(t testing.TB, input, output string) (parts int) {
	t.Helper()
	in, err := os.Open(input)
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	var reference bytes.Buffer
	if err := CountWords(&reference, in); err != nil {
		t.Fatal(err)
	}
	entries, err := os.ReadDir(output)
	if err != nil || len(entries) == 0 || entries[0].Name() != "_SUCCESS" {
		t.Fatalf("%s has no _SUCCESS: %v %v", output, entries, err)
	}
	byWord := func(a, b string) int {
		a, _, _ = strings.Cut(a, "\t")
		b, _, _ = strings.Cut(b, "\t")
		return strings.Compare(a, b)
	}
	var got []string
	for _, entry := range entries[1:] {
		data, err := os.ReadFile(filepath.Join(output, entry.Name()))
		lines := slices.Collect(strings.Lines(string(data)))
		if err != nil || !strings.HasPrefix(entry.Name(), "part-") || !slices.IsSortedFunc(lines, byWord) {
			t.Fatalf("%s is not a sorted part (%v)", entry.Name(), err)
		}
		got = append(got, lines...)
	}
	slices.SortFunc(got, byWord)
	want := slices.Collect(strings.Lines(reference.String()))
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("line %d is %q, want %q", i+1, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%d words, want %d", len(got), len(want))
	}
	return len(entries) - 1
}
