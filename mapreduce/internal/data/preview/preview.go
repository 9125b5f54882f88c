// Package preview reads the start of a file that a job wrote, as a table of text. It runs in the
// ResourceManager, on files that may come from anyone, so all that it reads and holds is bounded.
package preview

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	maxRows, maxColumns = 100, 100
	maxCell             = 500       // characters
	maxText             = 256 << 10 // bytes of a text file
	maxRecord           = 8 << 20   // bytes of a row of Parquet, which also bounds the reader's memory
)

// Read takes the file's format from the plan. A file that the plan does not know is shown by lines.
func Read(plan *pb.JobPlan, name string, content *io.SectionReader) (*pb.Table, error) {
	output := outputOf(plan, name)
	t := table{&pb.Table{}, output.GetHeader()}
	if output.GetFormat() == abi.Parquet.String() {
		return t.Table, t.addParquet(name, content)
	}
	if output.GetFormat() == abi.Raw.String() {
		return nil, errors.New("the job wrote raw records, which are no table")
	}
	text, err := t.readText(name, content)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", name, err)
	}
	if output.GetFormat() == abi.CSV.String() {
		t.addCSV(text)
		return t.Table, nil
	}
	for line := range strings.Lines(string(text)) {
		cells := []string{strings.TrimSuffix(line, "\n")}
		switch output.GetFormat() {
		case abi.TSV.String():
			cells = strings.SplitN(cells[0], "\t", maxColumns+1)
		case abi.JSONLines.String():
			cells = t.members(cells[0])
		}
		if !t.add(cells) {
			break
		}
	}
	return t.Table, nil
}

// outputOf returns the output that a part file belongs to, or nil. That is the one with the longest folder.
func outputOf(plan *pb.JobPlan, name string) (found *pb.JobOutput) {
	if strings.HasPrefix(name, "_") {
		return nil
	}
	for _, o := range plan.GetOutputs() {
		if (o.Folder == "" || strings.HasPrefix(name, o.Folder+"/")) && len(o.Folder) >= len(found.GetFolder()) {
			found = o
		}
	}
	return found
}

type table struct {
	*pb.Table
	wantsHeader bool
}

// add reports whether there was room for the row.
func (t *table) add(cells []string) bool {
	if len(t.Rows) == maxRows {
		t.Partial = true
		return false
	}
	t.Partial = t.Partial || len(cells) > maxColumns
	row := &pb.TableRow{}
	for _, cell := range cells[:min(len(cells), maxColumns)] {
		row.Cells = append(row.Cells, shorten(cell))
	}
	if t.wantsHeader {
		t.Columns, t.wantsHeader = row.Cells, false
	} else {
		t.Rows = append(t.Rows, row)
	}
	return true
}

func shorten(cell string) string {
	short := fmt.Sprintf("%.*s", maxCell, cell)
	if len(short) < len(cell) {
		short += "…"
	}
	return strings.ToValidUTF8(short, "\uFFFD")
}

// readText returns whole lines, unless the first is too long.
func (t *table) readText(name string, from io.Reader) (text []byte, err error) {
	from = io.LimitReader(from, maxRecord)
	switch path.Ext(name) {
	case ".gz":
		from, err = gzip.NewReader(from)
	case ".zst": // With one thread a decoder holds nothing that needs closing.
		from, err = zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(2*maxRecord))
	}
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(from, maxText+1))
	}
	t.Partial = len(text) > maxText
	if end := bytes.LastIndexByte(text, '\n'); t.Partial && end >= 0 {
		text = text[:end+1]
	}
	return text, err
}

func (t *table) addCSV(text []byte) {
	rows := csv.NewReader(bytes.NewReader(text))
	rows.FieldsPerRecord = -1
	for {
		cells, err := rows.Read()
		if err != nil || !t.add(cells) { // The text may end within a quoted cell.
			return
		}
	}
}

// members returns the values of a JSON object, each in the column of its name. Any other line is one cell.
func (t *table) members(line string) (cells []string) {
	t.wantsHeader = false
	object := json.NewDecoder(strings.NewReader(line))
	if opening, _ := object.Token(); opening != json.Delim('{') {
		return []string{line}
	}
	for object.More() {
		var value json.RawMessage
		name, err := object.Token()
		if err != nil || object.Decode(&value) != nil {
			return []string{line}
		}
		column := slices.Index(t.Columns, shorten(fmt.Sprint(name)))
		if column < 0 && len(t.Columns) == maxColumns {
			t.Partial = true
			continue
		}
		if column < 0 {
			column, t.Columns = len(t.Columns), append(t.Columns, shorten(fmt.Sprint(name)))
		}
		cells = append(cells, make([]string, max(0, column+1-len(cells)))...)
		if json.Unmarshal(value, &cells[column]) != nil { // It is no string.
			cells[column] = string(value)
		}
	}
	return cells
}

// addParquet spells the values as a job would write them to CSV.
func (t *table) addParquet(name string, content *io.SectionReader) error {
	columns, nested, err := parquet.PlainColumns(content, content.Size(), maxRecord)
	if err != nil || len(columns) == 0 {
		return errors.Join(fmt.Errorf("%s has no column that can be shown", name), err)
	}
	t.Partial, t.wantsHeader = nested > 0 || len(columns) > maxColumns, true
	columns = columns[:min(len(columns), maxColumns)]
	reader := parquet.Reader{Source: abi.Source{Format: abi.Parquet, Columns: columns}, MaxRecord: maxRecord}
	if err := reader.Start(parquet.Section{Path: path.Base(name), Size: content.Size(), End: content.Size(), File: content}); err != nil {
		return err
	}
	batch, _, err := reader.Fill(nil, maxText)
	if err != nil {
		return err
	}
	t.Partial = t.Partial || len(batch) >= maxText
	var text bytes.Buffer
	writer, err := format.NewWriter(&text, abi.Stage{Sink: abi.Sink{Format: abi.CSV, Header: true}, Value: columns})
	if err == nil {
		err = errors.Join(writer.Add(batch), writer.Flush())
	}
	t.addCSV(text.Bytes())
	return err
}
