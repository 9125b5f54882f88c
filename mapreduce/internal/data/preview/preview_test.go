package preview

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/writer"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func read(format abi.Format, header bool, name, content string) (*pb.Table, error) {
	plan := &pb.JobPlan{Outputs: []*pb.JobOutput{{Format: format.String(), Header: header}, {Folder: "other", Format: abi.CSV.String()}}}
	return Read(plan, name, io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
}

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := io.WriteString(w, text); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func parquetFile(t *testing.T) string {
	columns := abi.Schema{{Name: "sure", Kind: abi.Bool}, {Name: "a.b", Path: []abi.Member{{Name: "a.b"}}, Kind: abi.String}}
	w, err := writer.New(abi.Output{Sink: abi.Sink{Format: abi.Parquet}, Value: columns}, writer.Options{Memory: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	w.Start(&file)
	if err := errors.Join(w.Add(abi.AppendRecord(nil, nil, []byte("\x01one, two"))), w.Flush()); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestEachFormatIsATable(t *testing.T) {
	for _, c := range []struct {
		format              abi.Format
		header              bool
		name, content, want string
	}{
		{abi.TSV, false, "part-0", "a,b\t1\n\xff\t2\n", `[] ["a,b" "1"] ["�" "2"]`},
		{abi.TSV, true, "part-0.gz", gzipped(t, "k\tv\na\t1\n"), `["k" "v"] ["a" "1"]`},
		{abi.TSV, false, "other/part-0", "\"a\nb\",c\n", `[] ["a\nb" "c"]`},
		{abi.CSV, true, "_bad-records/part-0", "a,b\n", `[] ["a,b"]`},
		{abi.JSONLines, false, "part-0", `{"z":"x","a":[1]}` + "\n" + `{"a":2.50}` + "\n7\n", `["z" "a"] ["x" "[1]"] ["" "2.50"] ["7"]`},
		{abi.Parquet, false, "day=1/part-0.parquet", parquetFile(t), `["sure" "a.b"] ["true" "one, two"]`},
	} {
		table, err := read(c.format, c.header, c.name, c.content)
		got := fmt.Sprintf("%q", table.GetColumns())
		for _, row := range table.GetRows() {
			got += fmt.Sprintf(" %q", row.Cells)
		}
		if err != nil || got != c.want || table.Partial {
			t.Errorf("%s as %v is %s (%v), want %s", c.name, c.format, got, err, c.want)
		}
	}
}

func TestAPreviewIsBounded(t *testing.T) {
	for _, unit := range []string{"x", "\t", "x\n"} {
		table, err := read(abi.TSV, false, "part-0.gz", gzipped(t, strings.Repeat(unit, 4<<20)))
		if err != nil || !table.Partial || len(table.String()) > 5000 {
			t.Errorf("many of %q give %.200v (%v)", unit, table, err)
		}
	}
	if _, err := read(abi.Parquet, false, "part-0.parquet", "PAR1 cut short"); err == nil {
		t.Error("a damaged file gives no error")
	}
}
