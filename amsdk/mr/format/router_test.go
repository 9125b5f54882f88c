package format

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// route returns the folder and the remaining record for one record.
func route(o abi.Output, key, value []byte) (path string, record []byte, err error) {
	r, err := NewRouter(o)
	if err != nil {
		return "", nil, err
	}
	err = r.Route(abi.AppendRecord(nil, key, value), func(folder int, rest []byte) error {
		path, record = r.Path(folder), rest
		return nil
	})
	return path, record, err
}

func byKey(key abi.Field) abi.Output {
	return abi.Output{Sink: abi.Sink{Format: abi.CSV, Folders: []int{0}}, Key: abi.Schema{key}, Value: abi.Schema{{Kind: abi.String}}}
}

func TestFoldersReadBackExactly(t *testing.T) {
	o := byKey(abi.Field{Name: "k", Kind: abi.String, Nullable: true})
	for value, want := range map[string]string{
		"\x00":              "k=" + NullFolder,
		"\x01" + NullFolder: "k=%5F" + NullFolder[1:],
		"\x01":              "k=",
		"\x01Null":          "k=%4Eull",
		"\x01a/b":           "k=a%2Fb",
		"\x01..":            "k=..",
		"\x01%2F":           "k=%252F",
		"\x01=":             "k=%3D",
		"\x01 é+\x00\n*\\":  "k= é+%00%0A%2A%5C",
	} {
		path, _, err := route(o, []byte(value), nil)
		if err != nil || path != want {
			t.Errorf("%q goes to %q, %v, want %q", value, path, err, want)
		}
		read, err := FolderValues(abi.Source{Columns: o.Key}, "/out/"+path+"/part-00000")
		if err != nil || string(read[0]) != value {
			t.Errorf("%q is read back from %q as %q, %v", value, path, read, err)
		}
	}
}

func TestFieldsBeforeTheFolderEndTheRecord(t *testing.T) {
	inner := abi.Field{Name: "s", Kind: abi.Struct, Nullable: true, Fields: abi.Schema{{Kind: abi.String}, {Kind: abi.String}}}
	o := abi.Output{
		Sink:  abi.Sink{Format: abi.JSONLines, Folders: []int{3, 1}},
		Key:   abi.Schema{{Name: "text", Kind: abi.String}, {Name: ".a", Kind: abi.Bool}},
		Value: abi.Schema{inner, {Name: "b/c", Kind: abi.String}},
	}
	escaped := abi.AppendEscaped(nil, []byte("x\x00"))
	key, value := append(bytes.Clone(escaped), 1), fmt.Appendf(nil, "\x01%s%sfolder", escaped, escaped)
	path, record, err := route(o, key, value)
	want := abi.AppendRecord(nil, []byte("x\x00"), fmt.Appendf(nil, "\x01%sx\x00", escaped))
	if err != nil || path != "b%2Fc=folder/%2Ea=true" || !bytes.Equal(record, want) {
		t.Errorf("got %q in %q, %v, want %q", record, path, err, want)
	}
}

func TestFoldersThatAreRefused(t *testing.T) {
	text := byKey(abi.Field{Kind: abi.String})
	everything := text
	everything.Sink.Folders = []int{0, 1}
	for _, c := range []struct {
		output    abi.Output
		key, want string
	}{
		{text, "caf\xe9", `the column "key" holds "caf\xe9", which is not UTF-8`},
		{text, strings.Repeat("/", 84), "a name of 256 bytes, and the limit is 255"},
		{everything, "", "none in the files"},
		{byKey(abi.Field{Name: "tags", Kind: abi.List}), "", `"tags" is a list`},
		{byKey(abi.Field{Kind: abi.Int}), "short", "does not have the types in its plan"},
	} {
		if _, _, err := route(c.output, []byte(c.key), nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.key, err, c.want)
		}
	}
}

func TestTheLimitOnFolders(t *testing.T) {
	r, err := NewRouter(byKey(abi.Field{Kind: abi.String}))
	if err != nil {
		t.Fatal(err)
	}
	var batch []byte
	for i := range MaxFolders + 1 {
		batch = abi.AppendRecord(batch, fmt.Append(nil, i), nil)
	}
	routed := 0
	err = r.Route(batch, func(int, []byte) error {
		routed++
		return nil
	})
	if routed != MaxFolders || err == nil || !strings.Contains(err.Error(), "more than 10000 folders") {
		t.Errorf("after %d folders: %v", routed, err)
	}
}
