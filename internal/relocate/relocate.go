// Package relocate lets the files of an archive name the folder that they are unpacked into.
// Whoever packs a file cuts the old folder's name out of it, and lists the edits that put the
// new one in. It knows nothing of what the files mean.
package relocate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Record is the PAX record of a tar entry that holds its [Edits].
const Record = "BOBBIN.relocate"

// Edits are words such as "+12 +40 -7". Each says how many bytes to copy, and what to do next:
// + inserts the folder's name, and - as many zero bytes as that name is shorter than [padded].
type Edits string

// padded is how long the name of the folder was that conda's packages were built in.
// A program that holds a shorter name has zero bytes for the difference.
const padded = 255

// An editor builds a file without the old folder's name.
type editor struct {
	content []byte
	edits   []string
	edited  int // the length of content at the last edit
}

func (e *editor) edit(kind string) {
	e.edits = append(e.edits, kind+strconv.Itoa(len(e.content)-e.edited))
	e.edited = len(e.content)
}

// cut adds text, with an insertion in place of each mention of a folder.
func (e *editor) cut(text []byte, folders []string) {
	done := 0
	for at, length := range mentions(text, folders) {
		e.content = append(e.content, text[done:at]...)
		e.edit("+")
		done = at + length
	}
	e.content = append(e.content, text[done:]...)
}

// Cut takes the names of a folder out of a file. In a file with zero bytes, which must keep its
// size, it changes only C strings that have conda's padding. Without edits, the file is as it was.
func Cut(file []byte, folders ...string) ([]byte, Edits) {
	var e editor
	if !holdsAny(file, folders) {
		return file, ""
	}
	if bytes.IndexByte(file, 0) < 0 {
		e.cut(file, folders)
		return e.content, Edits(strings.Join(e.edits, " "))
	}
	for len(file) > 0 {
		text, _, _ := bytes.Cut(file, []byte{0})
		rest := bytes.TrimLeft(file[len(text):], "\x00")
		zeros := len(file) - len(text) - len(rest)
		count, freed := 0, 0
		for _, length := range mentions(text, folders) {
			count, freed = count+1, freed+length
		}
		if count == 0 || zeros+freed <= count*padded {
			e.content = append(e.content, file[:len(text)+zeros]...)
		} else {
			e.cut(text, folders)
			e.content = append(e.content, 0)
			for range count {
				e.edit("-")
			}
			e.content = append(e.content, make([]byte, zeros+freed-1-count*padded)...)
		}
		file = rest
	}
	return e.content, Edits(strings.Join(e.edits, " "))
}

func holdsAny(file []byte, folders []string) bool {
	for _, folder := range folders {
		if bytes.Contains(file, []byte(folder)) {
			return true
		}
	}
	return false
}

// mentions yields the offset and the length of each whole path in text that is one of the folders, or starts with one.
func mentions(text []byte, folders []string) func(func(at, length int) bool) {
	return func(yield func(at, length int) bool) {
		for at := 0; ; at++ {
			next := bytes.IndexByte(text[at:], '/')
			if next < 0 {
				return
			}
			at += next
			for _, folder := range folders {
				end := at + len(folder)
				if end > len(text) || string(text[at:end]) != folder || end < len(text) && inName(text[end]) || !startsPath(text[:at]) {
					continue
				}
				if !yield(at, len(folder)) {
					return
				}
				at = end - 1
				break
			}
		}
	}
}

func inName(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-' || c == '.' || c >= 0x80
}

// startsPath reports whether a slash after text begins a path, as after a space or "-I", and not after "/usr/bin".
func startsPath(text []byte) bool {
	start := len(text)
	for start > 0 && inName(text[start-1]) {
		start--
	}
	return start == len(text) || text[start] == '-' && (start == 0 || text[start-1] != '/')
}

// Growth is the most that the edits add to a file's size.
func (e Edits) Growth(folder string) int64 {
	return int64(strings.Count(string(e), "+")*len(folder) + strings.Count(string(e), "-")*padded)
}

var errMalformed = errors.New("its record " + Record + " is malformed")

// Copy writes a file that is unpacked into folder.
func (e Edits) Copy(to io.Writer, file io.Reader, folder string) error {
	for word := range strings.FieldsSeq(string(e)) {
		length, err := strconv.ParseUint(word[1:], 10, 63)
		if err != nil {
			return errMalformed
		}
		if _, err = io.CopyN(to, file, int64(length)); errors.Is(err, io.EOF) {
			return errMalformed
		} else if err != nil {
			return err
		}
		switch word[0] {
		case '+':
			_, err = io.WriteString(to, folder)
		case '-':
			err = pad(to, folder)
		default:
			err = errMalformed
		}
		if err != nil {
			return err
		}
	}
	_, err := io.Copy(to, file)
	return err
}

func pad(to io.Writer, folder string) error {
	if len(folder) > padded {
		return fmt.Errorf("it has no room for a folder's name of %d bytes; give the node a shorter cache_dir", len(folder))
	}
	_, err := to.Write(make([]byte, padded-len(folder)))
	return err
}
