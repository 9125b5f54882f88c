package format

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// NullFolder stands for null after the equals sign of a folder's name.
const NullFolder = "__HIVE_DEFAULT_PARTITION__"

// FolderValues returns what the folders of a path, such as day=2026-03-01, give each of the source's
// columns. A value is encoded just as it is in a record of those columns, so a reader can append it.
// It is nil for a column that no folder names. The error is a [DataError].
func FolderValues(source abi.Source, path string) ([][]byte, error) {
	values := make([][]byte, len(source.Columns))
	for i, folder := range findFolders(&source, path) {
		if folder == nil {
			continue
		}
		var err error
		if values[i], err = folder.encode(i == len(values)-1); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// PassesOver reports whether the folders of a path show that no row of the file meets the source's
// conditions. A folder that cannot be read shows nothing, and is left for the file's reader to report.
func PassesOver(source abi.Source, path string) bool {
	if len(source.Where) == 0 {
		return false
	}
	folders := findFolders(&source, path)
	return slices.ContainsFunc(source.Where, func(c abi.Condition) bool {
		if folders[c.Column] == nil {
			return false
		}
		value, err := folders[c.Column].encode(true)
		return err == nil && !meets(&c, &source.Columns[c.Column], value, true)
	})
}

// meets reports whether the valid encoding of a column that data starts with meets a condition.
func meets(c *abi.Condition, column *abi.Field, data []byte, last bool) bool {
	if column.Nullable {
		if data[0] == abi.Null {
			return c.Test == abi.IsNull
		}
		data = data[1:]
	}
	value := data[:column.Kind.Size()]
	if column.Kind.IsText() {
		value, _, _, _ = column.Kind.Cut(data, last)
	}
	return c.Holds(column.Kind, value)
}

// A folder is a part of a file's path that names a column.
type folder struct {
	path, name string
	column     *abi.Field
	times      *abi.TimeDialect
}

// findFolders returns a folder or nil for each column. Names match as those of a
// header do. Of several that match equally well, the innermost counts.
func findFolders(source *abi.Source, path string) []*folder {
	var segments []string
	var names [][]byte
	for segment := range strings.SplitSeq(path[:strings.LastIndexByte(path, '/')+1], "/") {
		if name, _, found := strings.Cut(segment, "="); found && name != "" {
			segments, names = append(segments, segment), append(names, unescapeFolder(name))
		}
	}
	folders := make([]*folder, len(source.Columns))
	if len(names) == 0 {
		return folders
	}
	index := indexNames(names, source.Columns)
	for i := range source.Columns {
		column := &source.Columns[i]
		if places := index.find(*column); len(places) > 0 && len(column.Members()) == 1 && !column.Kind.IsNested() {
			folders[i] = &folder{path, segments[places[len(places)-1]], column, &source.Dialect.Times}
		}
	}
	return folders
}

// encode returns the folder's value, which is not nil.
func (f *folder) encode(last bool) (value []byte, err error) {
	_, escaped, _ := strings.Cut(f.name, "=")
	text, column := unescapeFolder(escaped), f.column
	isNull := escaped == NullFolder || !column.Kind.IsText() && len(text) > 0 && isMissing(text, column.Kind)
	switch value = []byte{}; {
	case isNull && (column.Nullable || column.Optional):
		return column.AppendZero(value, last), nil
	case isNull:
		err = errors.New("stands for no value: make its field a pointer, or tag it as optional to read that as zero")
	default:
		value, err = appendScalar(appendPresent(value, column), column, text, last, f.times)
	}
	if err != nil {
		return nil, &DataError{f.path, fmt.Sprintf("for the column %q, the folder %s %v", column.Name, f.name, holds(text, err))}
	}
	return value, nil
}

// appendPresent starts a value that is not null.
func appendPresent(dst []byte, field *abi.Field) []byte {
	if field.Nullable {
		return append(dst, abi.Present)
	}
	return dst
}

// unescapeFolder undoes Hive's escapes. As in Hive, a percent sign without two hexadecimal digits is itself.
func unescapeFolder(escaped string) (text []byte) {
	for rest := []byte(escaped); ; {
		before, after, found := bytes.Cut(rest, []byte{'%'})
		text = append(text, before...)
		if !found {
			return text
		}
		if b, _ := hex.AppendDecode(nil, after[:min(2, len(after))]); len(b) == 1 {
			text, rest = append(text, b[0]), after[2:]
		} else {
			text, rest = append(text, '%'), after
		}
	}
}
