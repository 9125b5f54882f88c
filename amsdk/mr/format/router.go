package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Limits of a partitioned output.
const (
	MaxFolders       = 10_000 // that one task writes to
	MaxFolderColumns = 8
	maxFolderName    = 255 // the bytes that most file systems allow
	maxFolderPath    = 512 // leaves half of S3's longest key to the output's own path
)

// A Router finds the folder of each record of a partitioned output, and takes the
// folder's fields out of the record.
type Router struct {
	fields  []routed // of the key and then the value
	keys    int      // how many of them are the key's
	folders []*routed
	files   abi.Output

	paths      []string       // by the folders' numbers
	byPath     map[string]int // a folder's number
	byEncoding map[string]int // the same, by the encodings of its fields
	encoding   []byte
	record     []byte
	latest     int    // the folder of the last record
	latestBy   []byte // its encoding
}

type routed struct {
	abi.Field
	column      string
	last        bool // of its key or value
	inFolder    bool
	becomesLast bool   // only the folder's fields follow it
	data        []byte // in the current record
}

// NewRouter returns the router for an output whose sink has Folders.
func NewRouter(o abi.Output) (*Router, error) {
	r := &Router{keys: len(o.Key), files: abi.Output{Sink: o.Sink}, byPath: map[string]int{}, byEncoding: map[string]int{}}
	r.files.Sink.Folders, r.files.Sink.InFolders = nil, true
	r.files.Key = r.addFields(o.Key, "key", o.Sink.Folders)
	r.files.Value = r.addFields(o.Value, "value", o.Sink.Folders)
	if err := r.chooseFolders(o.Sink); err != nil {
		return nil, RecordError{fmt.Errorf("the output cannot be partitioned: %w", err)}
	}
	return r, nil
}

// addFields returns the fields of schema that stay in the files.
func (r *Router) addFields(schema abi.Schema, role string, folders []int) (kept abi.Schema) {
	lastKept := -1
	for i, f := range schema {
		inFolder := slices.Contains(folders, len(r.fields))
		if !inFolder {
			kept, lastKept = append(kept, f), len(r.fields)
		}
		r.fields = append(r.fields, routed{Field: f, column: cmp.Or(f.Name, role), last: i == len(schema)-1, inFolder: inFolder})
	}
	if lastKept >= 0 {
		r.fields[lastKept].becomesLast = !r.fields[lastKept].last
	}
	return kept
}

func (r *Router) chooseFolders(sink abi.Sink) error {
	switch {
	case !sink.Format.HasColumns():
		return fmt.Errorf("%v have no columns", sink.Format)
	case len(sink.Folders) > MaxFolderColumns:
		return fmt.Errorf("it names %d columns, and the limit is %d", len(sink.Folders), MaxFolderColumns)
	case len(r.files.Key)+len(r.files.Value) == 0:
		return errors.New("every column would be in the folders' names, and none in the files")
	}
	for _, number := range sink.Folders {
		if number < 0 || number >= len(r.fields) {
			return fmt.Errorf("it has no field %d", number)
		}
		f := &r.fields[number]
		if slices.Contains(r.folders, f) {
			return fmt.Errorf("it names the column %q twice", f.column)
		}
		if f.Kind.IsNested() {
			return fmt.Errorf("the column %q is a %v, which cannot name a folder", f.column, f.Kind)
		}
		r.folders = append(r.folders, f)
	}
	return nil
}

// Files returns the output as it is within one folder.
func (r *Router) Files() abi.Output { return r.files }

// Path returns a folder's slash-separated path below the output.
func (r *Router) Path(folder int) string { return r.paths[folder] }

// Route calls to for each record of a batch, which may come from anyone. Folders are numbered
// from zero as they turn up. The record is a batch of one for [Router.Files], and is valid during the call.
func (r *Router) Route(batch []byte, to func(folder int, record []byte) error) error {
	for len(batch) > 0 {
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok || !cutRouted(r.fields[:r.keys], key) || !cutRouted(r.fields[r.keys:], value) {
			return errNotAsPlanned
		}
		folder, err := r.findFolder()
		if err != nil {
			return RecordError{err}
		}
		if err := to(folder, r.withoutFolder()); err != nil {
			return err
		}
		batch = rest
	}
	return nil
}

// cutRouted sets the fields' data, and reports whether data held just those.
func cutRouted(fields []routed, data []byte) bool {
	for i := range fields {
		f := &fields[i]
		rest, ok := f.Skip(data, f.last)
		if !ok {
			return false
		}
		f.data, data = data[:len(data)-len(rest)], rest
	}
	return len(data) == 0
}

func (r *Router) withoutFolder() []byte {
	r.encoding = appendKept(r.encoding[:0], r.fields[:r.keys])
	keyEnd := len(r.encoding)
	r.encoding = appendKept(r.encoding, r.fields[r.keys:])
	r.record = abi.AppendRecord(r.record[:0], r.encoding[:keyEnd], r.encoding[keyEnd:])
	return r.record
}

func appendKept(dst []byte, fields []routed) []byte {
	for i := range fields {
		if f := &fields[i]; f.becomesLast {
			dst = appendAsLast(dst, &f.Field, f.data)
		} else if !f.inFolder {
			dst = append(dst, f.data...)
		}
	}
	return dst
}

// appendAsLast adds a valid encoding of f that other fields could follow, as it is when none can.
func appendAsLast(dst []byte, f *abi.Field, data []byte) []byte {
	if f.Nullable {
		dst = append(dst, data[0])
		if data[0] == abi.Null {
			return dst
		}
		data = data[1:]
	}
	switch last := len(f.Fields) - 1; {
	case f.Kind.IsText():
		data, _, _, _ = f.Kind.Cut(data, false)
	case f.Kind == abi.Struct && last >= 0:
		rest, _ := f.Fields[:last].Skip(data, false)
		return appendAsLast(append(dst, data[:len(data)-len(rest)]...), &f.Fields[last], rest)
	}
	return append(dst, data...)
}

// findFolder returns the number of the current record's folder.
func (r *Router) findFolder() (int, error) {
	r.encoding = r.encoding[:0]
	for _, f := range r.folders {
		// With its length, since a string that ends the key does not show where it ends.
		r.encoding = abi.AppendRecord(r.encoding, f.data, nil)
	}
	if bytes.Equal(r.encoding, r.latestBy) {
		return r.latest, nil
	}
	folder, known := r.byEncoding[string(r.encoding)]
	if !known {
		path, err := r.folderPath()
		if err != nil {
			return 0, err
		}
		folder, known = r.byPath[path] // Floats that are not numbers have many encodings, and one name.
		if !known && len(r.paths) == MaxFolders {
			return 0, fmt.Errorf("a task writes to more than %d folders, such as %s and %s: partition by columns with fewer values",
				MaxFolders, r.paths[0], path)
		}
		if !known {
			folder, r.paths = len(r.paths), append(r.paths, path)
			r.byPath[path], r.byEncoding[string(r.encoding)] = folder, folder
		}
	}
	r.latest, r.latestBy = folder, append(r.latestBy[:0], r.encoding...)
	return folder, nil
}

func (r *Router) folderPath() (string, error) {
	var names []string
	for _, f := range r.folders {
		name, err := f.folderName()
		if err != nil {
			return "", err
		}
		names = append(names, name)
	}
	path := strings.Join(names, "/")
	if len(path) > maxFolderPath {
		return "", fmt.Errorf("the folder %s has a path of %d bytes, and the limit is %d: partition by shorter values",
			quote([]byte(path)), len(path), maxFolderPath)
	}
	return path, nil
}

func (f *routed) folderName() (string, error) {
	name := append(appendFolderText(nil, []byte(f.column), strings.HasPrefix(f.column, ".")), '=')
	data := f.data
	if f.Nullable && data[0] == abi.Null {
		name = append(name, NullFolder...)
	} else {
		if f.Nullable {
			data = data[1:]
		}
		s, _, ok := cutScalar(f.Kind, data, f.last)
		if !ok {
			return "", errNotAsPlanned
		}
		value := s.appendTo(nil, &f.Field)
		if !utf8.Valid(value) {
			return "", fmt.Errorf("the column %q holds %s, which is not UTF-8, so other programs could not read it from a folder's name: "+
				"mend it with strings.ToValidUTF8, or write it in hexadecimal", f.column, quote(value))
		}
		looksNull := string(value) == NullFolder || bytes.EqualFold(value, []byte("null")) // as DuckDB writes it
		name = appendFolderText(name, value, looksNull)
	}
	if len(name) > maxFolderName {
		return "", fmt.Errorf("the folder %s has a name of %d bytes, and the limit is %d: partition by shorter values",
			quote(name), len(name), maxFolderName)
	}
	return string(name), nil
}

// appendFolderText escapes the characters that Hive and Spark do, and if asked also the first.
func appendFolderText(dst, text []byte, escapeFirst bool) []byte {
	const special, hex = "\"#%'*/:=?[\\]^{\x7f", "0123456789ABCDEF"
	for i, c := range text {
		if c < ' ' || strings.IndexByte(special, c) >= 0 || i == 0 && escapeFirst {
			dst = append(dst, '%', hex[c>>4], hex[c&15])
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}
