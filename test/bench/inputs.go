package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// wordCountJob writes text to the file input.
func wordCountJob(input string, text []byte) (job, error) {
	check, err := wordCountCheck(text)
	if err != nil {
		return job{}, err
	}
	return job{name: "wordcount", input: input, bytes: int64(len(text)), check: check}, os.WriteFile(input, text, 0o644)
}

// wordCountCheck returns a check that an output holds the lines of the plain count of text, in any order.
func wordCountCheck(text []byte) (func(parts []string) error, error) {
	var reference strings.Builder
	if err := e2e.CountWords(&reference, bytes.NewReader(text)); err != nil {
		return nil, err
	}
	return linesCheck(slices.Sorted(strings.Lines(reference.String()))), nil
}

// linesCheck returns a check that an output holds some sorted lines, in any order.
func linesCheck(want []string) func(parts []string) error {
	return func(parts []string) error {
		var got []string
		for _, part := range parts {
			data, err := os.ReadFile(part)
			if err != nil {
				return err
			}
			got = slices.AppendSeq(got, strings.Lines(string(data)))
		}
		slices.Sort(got)
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				return fmt.Errorf("it has %q in place of %q", got[i], want[i])
			}
		}
		if len(got) != len(want) {
			return fmt.Errorf("it has %d lines in place of %d", len(got), len(want))
		}
		return nil
	}
}

// A record is random printable ASCII and a line break. So it is also a line, and
// since no two have the same first ten bytes, sorting by key and by line agree.
type record [100]byte

// A tally is the same for the same records in any order.
type tally struct{ records, checksum uint64 }

func (t *tally) add(r *record) {
	t.records++
	t.checksum += uint64(crc32.ChecksumIEEE(r[:]))
}

// terasortJob writes n records to the file input, the same ones every time.
func terasortJob(input string, n int) (job, error) {
	file, err := os.Create(input)
	if err != nil {
		return job{}, err
	}
	var (
		want   tally
		r      record
		out    = bufio.NewWriterSize(file, 1<<20)
		random = rand.New(rand.NewPCG(1, 2))
	)
	for range n {
		for i := range r {
			r[i] = byte(' ' + random.Uint32N('~'-' '+1))
		}
		r[len(r)-1] = '\n'
		want.add(&r)
		_, _ = out.Write(r[:]) // Flush reports it.
	}
	check := func(parts []string) error {
		got, err := tallyInOrder(parts)
		if err == nil && got != want {
			err = fmt.Errorf("it has %+v, and the input %+v", got, want)
		}
		return err
	}
	return job{name: "terasort", input: input, bytes: int64(n * len(r)), check: check}, errors.Join(out.Flush(), file.Close())
}

func tallyInOrder(parts []string) (t tally, err error) {
	var files []io.Reader
	for _, part := range parts {
		file, err := os.Open(part)
		if err != nil {
			return t, err
		}
		defer file.Close()
		files = append(files, file)
	}
	in := bufio.NewReaderSize(io.MultiReader(files...), 1<<20)
	var previous, r record
	for {
		if _, err := io.ReadFull(in, r[:]); errors.Is(err, io.EOF) {
			return t, nil
		} else if err != nil {
			return t, err
		}
		if bytes.Compare(previous[:], r[:]) > 0 {
			return t, fmt.Errorf("record %d is out of order", t.records+1)
		}
		t.add(&r)
		previous = r
	}
}
