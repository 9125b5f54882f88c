package mr_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

// copyJSON returns what a job that copies JSON Lines writes, or its error.
func copyJSON[T any](text string) string {
	return outcome(mrtest.Text(text), func(job *mr.Job) { mr.WriteJSONLines(mr.ReadJSONLines[T](job.Input()), job.Output()) })
}

func outcome(input mrtest.Files, build func(*mr.Job)) string {
	result, err := mrtest.Run(build, mrtest.Case{Input: input})
	if err != nil {
		return err.Error()
	}
	return result.Output
}

func TestJSONTagsWorkAsInPackageJSON(t *testing.T) {
	type place struct {
		X int `json:"x,omitempty"`
	}
	type embedded struct {
		Inner string `json:"inner"`
	}
	type record struct {
		ID     string          `json:"id"`
		Method string          `json:"http.method"`
		N      int             `json:"n,string,omitempty"`
		Word   string          `json:"word,omitempty,string"`
		On     bool            `json:",string"`
		Ratio  float64         `json:"ratio,omitzero"`
		From   place           `json:"from,omitempty"`
		To     place           `json:"to,omitzero"`
		Raw    json.RawMessage `json:"raw,omitempty"`
		Dash   string          `json:"-,"` //nolint:staticcheck // This is how encoding/json names a member "-".
		Hidden string          `json:"-"`
		embedded
	}
	for _, line := range []string{
		`{"_id":"65f0","http.method":"GET"}`,
		`{"ID":"7","n":"12","word":"\"a\\nb\"","On":"true","ratio":0.5,"from":{"x":1},"to":{"x":2},"raw":[1],"-":"d","inner":"i"}`,
		`{"n":"0","to":{"x":0},"Hidden":"h","http":{"method":"PUT"}}`,
	} {
		var value record
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatal(err)
		}
		want, _ := json.Marshal(value)
		if got := copyJSON[record](line); got != string(want)+"\n" {
			t.Errorf("%s:\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestFieldsThatMayBeLeftOutStillNeedOneMatch(t *testing.T) {
	type omitted struct {
		Name string `json:"name,omitempty"`
	}
	type optional struct {
		Name string `json:"name,optional"` //nolint:staticcheck // The option is Bobbin's own.
	}
	if got := copyJSON[omitted](`{"title":"x"}`); !strings.Contains(got, "no member matches any field") {
		t.Errorf("got %s", got)
	}
	if got := copyJSON[optional](`{"title":"x"}`); got != `{"name":""}`+"\n" {
		t.Errorf("got %s", got)
	}
}

type cents int

func (c cents) MarshalJSON() ([]byte, error) { return json.Marshal(float64(c) / 100) }

func TestTypesWithTheirOwnJSONAreRefused(t *testing.T) {
	for want, got := range map[string]string{
		"field V has type slog.Level: its method UnmarshalJSON":   copyJSON[struct{ V slog.Level }](""),
		"field V.W has type net.IP: its method UnmarshalText":     copyJSON[struct{ V struct{ W net.IP } }](""),
		"field V has type mr_test.cents: its method MarshalJSON":  copyJSON[struct{ V cents }](""),
		"field V has type json.Number: it would be written as a ": copyJSON[struct{ V json.Number }](""),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestOptionsReachTheReader(t *testing.T) {
	type row struct {
		A string
		B float64 `csv:",optional"`
	}
	for _, c := range []struct {
		option     func(mr.Input) mr.Input
		text, want string
	}{
		{mr.Input.WithZeroBytes, "A\nx\x00\n", `{"A":"x\u0000","B":0}`},
		{mr.Input.WithOneHeader, "A\nA\n", `{"A":"A","B":0}`},
		{mr.Input.WithRepeatedHeaders, "A\nA\nx\n", `{"A":"x","B":0}`},
		{mr.Input.WithQuotes, "A\n\"x\ny\"\n", `{"A":"x\ny","B":0}`},
		{mr.Input.WithoutQuotes, "A\n\"x\n", `{"A":"\"x","B":0}`},
		{mr.Input.WithBackslashEscapes, "A\n\"x\\\"\"\n", `{"A":"x\"","B":0}`},
		{mr.Input.WithDecimalComma, "A\tB\nx\t1,234\n", `{"A":"x","B":1.234}`},
		{mr.Input.WithDecimalPoint, "A\tB\nx\t1,234\n", `{"A":"x","B":1234}`},
		{mr.Input.Verbatim, "\"x\"\t1\n", `{"A":"\"x\"","B":1}`},
	} {
		read := func(option func(mr.Input) mr.Input) string {
			return outcome(mrtest.Text(c.text), func(job *mr.Job) {
				mr.WriteJSONLines(mr.ReadTSV[row](option(job.Input())), job.Output())
			})
		}
		if got := read(c.option); got != c.want+"\n" {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
		if got := read(func(in mr.Input) mr.Input { return in }); !strings.Contains(got, "With") {
			t.Errorf("%q without its option: got %s, which names none", c.text, got)
		}
	}
}

func TestMrtestReadsFilesAsAClusterDoes(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte("é\n"))
	_ = w.Close()
	for name, c := range map[string]struct{ contents, want string }{
		"padded.gz":     {zipped.String() + "\x00\x00" + zipped.String() + "\x00", "é\né\n"},
		"little-endian": {"\xff\xfe\xe9\x00\r\x00\n\x00b\x00", "é\nb\n"},
		"big-endian":    {"\xfe\xff\x00\xe9\x00\n\x00b", "é\nb\n"},
		"image":         {"GIF89a\x01\x00", "image: the file is not text"},
		"part.snappy":   {"\x00\x00\x00\x02\x00\x00\x00\x04\x02\x04z\n", "z\n"},
	} {
		got := outcome(mrtest.Files{name: c.contents}, func(job *mr.Job) { mr.WriteTSV(mr.ReadLines(job.Input()), job.Output()) })
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
