package task

import (
	"bufio"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/output"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// BadRecordsFolder is where in a job's output its malformed records are kept.
// The name keeps them out of the next job's input.
const BadRecordsFolder = "_bad-records"

// badRecords is the file of the malformed records that a task has set aside.
type badRecords struct {
	count  int64
	file   *output.File // nil until there is one
	buffer *bufio.Writer
}

func badRecordsName(t *mapreducev1.Task) string {
	return fmt.Sprintf("%s/stage-%d-part-%05d.jsonl", BadRecordsFolder, t.Stage+1, t.Index)
}

// skip sets a malformed record aside, if the task may have another.
func (s *session) skip(record format.BadRecord) (_ bool, err error) {
	b, limit := &s.bad, s.runner.MaxBadRecords
	s.progress.Step()
	b.count++
	switch {
	case limit == 0:
		return false, nil
	case b.count > limit:
		place := fmt.Sprintf("%s, byte %d", record.Path, record.Offset)
		problem := fmt.Sprintf("%s\n  that is one more than --skip-bad-records %d allows", record.Problem, limit)
		return false, &format.DataError{Place: place, Problem: problem}
	case s.stage.Repeats:
		return true, nil // another stage reads the same input, and keeps the record
	case b.file == nil:
		if b.file, err = output.Create(s.runner.Output, s.task.Destination, badRecordsName(s.task), ""); err != nil {
			return false, err
		}
		b.buffer = bufio.NewWriter(b.file)
	}
	s.result.Counters.BadRecords++
	return true, b.write(record)
}

// write adds a record as a line of JSON, with its text in base64 unless that is UTF-8.
func (b *badRecords) write(record format.BadRecord) error {
	line := struct {
		format.BadRecord
		Text   string `json:"record,omitempty"`
		Binary []byte `json:"base64,omitempty"`
	}{BadRecord: record}
	if utf8.Valid(record.Text) {
		line.Text = string(record.Text)
	} else {
		line.Binary = record.Text
	}
	encoder := json.NewEncoder(b.buffer)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(line)
}

func (b *badRecords) finish() error {
	if b.file == nil {
		return nil
	}
	if err := b.buffer.Flush(); err != nil {
		return fmt.Errorf("keep the malformed records: %w", err)
	}
	return b.file.Keep()
}

func (b *badRecords) abandon() {
	if b.file != nil {
		b.file.Abandon()
	}
}
