package mrtest

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

func (r *run) openFiles(stage abi.Stage) (source, error) {
	contents, err := r.input(stage.Source.Input)
	skip := func(bad format.BadRecord) (bool, error) {
		if !stage.Repeats {
			r.result.BadRecords = append(r.result.BadRecords, string(bad.Text))
		}
		return r.SkipBadRecords > 0 && len(r.result.BadRecords) <= r.SkipBadRecords, nil
	}
	reader := format.Reader{Source: stage.Source, Decoders: decoders, MaxRecord: maxRecord, Skip: skip}
	return &files{Reader: reader, contents: contents, names: slices.Sorted(maps.Keys(contents))}, err
}

type files struct {
	format.Reader
	contents Files
	names    []string // the first is being read, or is next
	started  bool
}

func (f *files) next() ([]byte, error) {
	for ; len(f.names) > 0; f.names, f.started = f.names[1:], false {
		if text := f.contents[f.names[0]]; !f.started {
			open := func(offset int64) io.Reader { return strings.NewReader(text[offset:]) }
			if err := f.Start(format.Section{Path: f.names[0], End: int64(len(text)), Open: open}); err != nil {
				return nil, err
			}
			f.started = true
		}
		if batch, records, err := f.Fill(nil, abi.BatchSize); records > 0 || err != nil {
			return batch, err
		}
	}
	return nil, nil
}

func (f *files) file() string {
	if len(f.names) == 0 {
		return ""
	}
	return f.names[0]
}

func (f *files) blame(failure abi.Failure) string { return f.Locate(failure.Record - 1) }
