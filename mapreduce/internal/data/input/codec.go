package input

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// headSize is enough of a file to tell what it is.
const headSize = 10

// A codec is a kind of compression. Files of each kind may be joined end to end.
type codec struct {
	name       string
	extensions []string
	matches    func(head []byte) bool
	open       func(from io.Reader, memory int) (io.Reader, error)
}

var codecs = []*codec{
	{"gzip", []string{".gz", ".gzip"}, startsWith("\x1f\x8b\x08"), func(from io.Reader, _ int) (io.Reader, error) { return gzip.NewReader(from) }},
	{"bzip2", []string{".bz2"}, isBzip2, func(from io.Reader, _ int) (io.Reader, error) { return bzip2.NewReader(from), nil }},
	{"zstd", []string{".zst", ".zstd"}, startsWith("\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"), func(from io.Reader, memory int) (io.Reader, error) {
		// With one thread a decoder holds nothing that needs closing. 8 MiB is the window of zstd -19.
		return zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(uint64(max(2*memory, 8<<20))))
	}},
}

func startsWith(magics ...string) func([]byte) bool {
	return func(head []byte) bool {
		return slices.ContainsFunc(magics, func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) })
	}
}

// isBzip2 looks as far as the first block, or the end, since text can start with BZh.
func isBzip2(head []byte) bool {
	return startsWith("BZh")(head) && len(head) == headSize && startsWith("1AY&SY", "\x17\x72\x45\x38\x50\x90")(head[4:])
}

var isUTF16 = startsWith("\xff\xfe", "\xfe\xff")

func codecByName(file string) *codec {
	for _, c := range codecs {
		if slices.Contains(c.extensions, strings.ToLower(path.Ext(file))) {
			return c
		}
	}
	return nil
}

// codecOf goes by a file's first bytes, and by its name where they cannot tell:
// binary data may start with anything, and a file may be cut short in its head.
func codecOf(file string, head []byte, isText bool) *codec {
	named := codecByName(file)
	if named == nil && !isText {
		return nil
	}
	for _, c := range codecs {
		if c.matches(head) {
			return c
		}
	}
	if !isText || len(head) < headSize || bytes.ContainsFunc(head, func(r rune) bool { return r < '\t' }) {
		return named
	}
	return nil // a browser unpacks what it downloads, and may keep the name
}

// notText recognises files that would otherwise be read as nonsense, and says
// what to do with them.
func notText(head []byte) string {
	for magic, problem := range map[string]string{
		"\xfd7zXZ\x00":     "is compressed with xz: unpack it, or use gzip, bzip2 or zstd",
		"\x04\x22\x4d\x18": "is compressed with lz4: unpack it, or use gzip, bzip2 or zstd",
		"PK\x03\x04":       "is a zip archive or a spreadsheet: unpack it, or save it as CSV",
		"\xd0\xcf\x11\xe0": "is a spreadsheet or a document: save it as CSV or text",
		"PAR1\x15":         "is Parquet: convert it to CSV or JSON Lines",
		"SEQ\x06":          "is a Hadoop SequenceFile: convert it with hadoop fs -text",
		"\xff\xfe\x00\x00": "is UTF-32: convert it with iconv -f UTF-32 -t UTF-8",
		"\x00\x00\xfe\xff": "is UTF-32: convert it with iconv -f UTF-32 -t UTF-8",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return "the file " + problem
		}
	}
	return ""
}

// A stream is the contents of a file that can only be read from its start,
// because it is compressed, or UTF-16, or both.
type stream struct {
	raw    *contents
	codec  *codec // or nil
	isText bool
	memory int

	decoded io.Reader // nil before the first read
}

func (s *stream) Read(p []byte) (n int, err error) {
	if s.decoded == nil {
		err = s.open()
	}
	if err == nil {
		n, err = s.decoded.Read(p)
	}
	_, explained := errors.AsType[*format.DataError](err)
	switch {
	case s.raw.err != nil:
		return n, s.raw.err
	case err == nil || errors.Is(err, io.EOF) || explained || s.codec == nil:
		return n, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return n, s.fault("the %s data is cut short, after %d bytes", s.codec.name, s.raw.file.Size)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return n, s.fault("the zstd data needs more memory to unpack: raise --memory, or compress it without --long and --ultra")
	}
	return n, s.fault("the %s data is damaged: %v", s.codec.name, err)
}

func (s *stream) fault(problem string, args ...any) error {
	return &format.DataError{Place: s.raw.file.Path, Problem: fmt.Sprintf(problem, args...)}
}

func (s *stream) open() (err error) {
	var from io.Reader = bufio.NewReaderSize(s.raw, int(min(s.raw.file.Size, 128<<10)))
	if s.codec != nil {
		if from, err = s.codec.open(from, s.memory); err != nil {
			return err
		}
	}
	if !s.isText {
		s.decoded = from
		return nil
	}
	text := bufio.NewReader(from)
	head, err := text.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if problem := notText(head); problem != "" {
		return s.fault("%s", problem)
	}
	s.decoded = text
	if isUTF16(head) {
		s.decoded = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(text)
	}
	return nil
}
