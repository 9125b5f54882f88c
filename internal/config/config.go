// Package config reads the YAML files that people write. It is strict: an
// unknown key is an error, and every error names the file, the line and the cause.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// MaxSize bounds a file.
const MaxSize = 4 * resource.MiB

// Load reads the file at path into v, as [Decode] does.
func Load(path string, v any) error {
	data, err := Read(path)
	if err != nil {
		return err
	}
	return Decode(path, data, v)
}

// Read returns the contents of a file of at most [MaxSize].
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(MaxSize)+1))
	if len(data) > int(MaxSize) {
		return nil, fmt.Errorf("%s is larger than the limit of %v", path, MaxSize)
	}
	return data, err
}

// Decode fills in the struct that v points to; what data leaves out keeps its
// value. It then calls v's Validate method, if there is one, and places errors
// made by [At] on their line. Errors call the data name.
func Decode(name string, data []byte, v any) error {
	root, err := parse(data)
	var checked *yaml.Node
	if err == nil {
		checked, err = new(checker).check(root, slot{Type: reflect.TypeOf(v)})
	}
	if err == nil {
		err = checked.Decode(v)
	}
	if valid, ok := v.(interface{ Validate() error }); ok && err == nil {
		err = valid.Validate()
	}
	if err == nil {
		return nil
	}
	if line, cause := locate(root, err); line > 0 {
		return fmt.Errorf("%s:%d: %w", name, line, cause)
	}
	return fmt.Errorf("%s: %w", name, err)
}

// parse returns the one document in data. An empty file is an empty mapping.
func parse(data []byte) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return root, explainSyntax(data, err)
		case doc.Content[0].ShortTag() == "!!null":
		case root.Line > 0:
			return root, errorAt(&doc, "a second document starts here; the file may hold only one")
		default:
			root = doc.Content[0]
		}
	}
}

var parserLine = regexp.MustCompile(`(?s)^yaml: (?:unmarshal errors:\s*)?line (\d+): (.*)`)

// slips are mistakes that are hard to see, and that the parser's errors do not name.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?m)^ *\t\s*[^\s#]`), "the line is indented with a tab; YAML needs spaces"},
	{regexp.MustCompile(`(?m)^[ -]*(\w+:)?\x{a0}`), "the line has a no-break space, as text from a web page may; type a plain one"},
	{regexp.MustCompile("(?m)^```"), "the line is a Markdown fence; remove it"},
}

func explainSyntax(data []byte, err error) error {
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(data); at != nil {
			return &lineError{1 + bytes.Count(data[:at[0]], []byte("\n")), errors.New(slip.advice)}
		}
	}
	return err
}

// locate finds the line that err is about, or zero.
func locate(root *yaml.Node, err error) (line int, cause error) {
	if e, ok := errors.AsType[*lineError](err); ok {
		return e.line, e.err
	}
	if e, ok := errors.AsType[*pathError](err); ok {
		return e.lineIn(root), err
	}
	if m := parserLine.FindStringSubmatch(err.Error()); m != nil {
		line, _ = strconv.Atoi(m[1])
		return line, errors.New(m[2])
	}
	return 0, err
}
