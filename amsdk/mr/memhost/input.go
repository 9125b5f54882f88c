package memhost

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/format/codecs"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet"
)

func (r *run) openFiles(stage abi.Stage) (source, error) {
	contents, err := r.input(stage.Source.Input)
	skip := func(bad format.BadRecord) (bool, error) {
		if !stage.Repeats {
			r.result.BadRecords = append(r.result.BadRecords, string(bad.Text))
		}
		return r.SkipBadRecords > 0 && len(r.result.BadRecords) <= r.SkipBadRecords, nil
	}
	f := &files{names: slices.Sorted(maps.Keys(contents)), check: func() error { return nil }}
	if stage.Source.Format == abi.Parquet {
		reader := &parquet.Reader{Source: stage.Source, MaxRecord: maxRecord, Skip: skip}
		f.check = func() error { return reader.Counts.Check() }
		f.reader, f.start = reader, func(name string) error {
			file := strings.NewReader(contents[name])
			return reader.Start(parquet.Section{Path: name, Size: file.Size(), End: file.Size(), File: file})
		}
		return f, err
	}
	reader := &format.Reader{Source: stage.Source, Decoders: codecs.Decoders(maxRecord), MaxRecord: maxRecord, Skip: skip}
	f.reader, f.start = reader, func(name string) error {
		open := func(offset int64) io.Reader { return strings.NewReader(contents[name][offset:]) }
		return reader.Start(format.Section{Path: name, End: int64(len(contents[name])), Open: open})
	}
	return f, err
}

type files struct {
	reader interface {
		Fill(batch []byte, size int) ([]byte, int, error)
		Locate(i int) string
	}
	start   func(name string) error // moves reader to a file
	check   func() error            // is called after the last file
	names   []string                // the first is being read, or is next
	started bool
}

func (f *files) next() ([]byte, error) {
	for ; len(f.names) > 0; f.names, f.started = f.names[1:], false {
		if !f.started {
			if err := f.start(f.names[0]); err != nil {
				return nil, err
			}
			f.started = true
		}
		if batch, records, err := f.reader.Fill(nil, abi.BatchSize); records > 0 || err != nil {
			return batch, err
		}
	}
	return nil, f.check()
}

func (f *files) file() string {
	if len(f.names) == 0 {
		return ""
	}
	return f.names[0]
}

func (f *files) blame(failure abi.Failure) string { return f.reader.Locate(failure.Record - 1) }
