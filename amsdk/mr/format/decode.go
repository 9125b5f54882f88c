package format

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A Decoder undoes a codec. Its reader may end before its input does, if it has
// taken no byte too many: the decoder is then called again for what follows, as
// for files that were joined end to end. Zero bytes between them are padding.
type Decoder func(from *bufio.Reader) (io.Reader, error)

// ErrDecoderMemory is a decoder's error for sound data that it has too little memory for.
var ErrDecoderMemory = errors.New("needs more memory to unpack")

// errRandomized is package bzip2's error for a kind of block that the bzip2
// program no longer writes. Hadoop's Java codec does, for very repetitive data.
const errRandomized = bzip2.StructuralError("deprecated randomized files")

// chooseDecoders looks at the head of the section's file. If that has a codec,
// it replaces the section with one for all of the decoded contents.
func (r *Reader) chooseDecoders() error {
	stored := r.section
	head, err := io.ReadAll(io.LimitReader(stored.Open(0), headSize))
	if err != nil {
		return err
	}
	isText := r.Source.Format != abi.Raw && r.Source.Format != abi.WholeFiles
	compression := compressionOf(stored.Path, head, isText)
	r.decoded = len(head) > 0 && (compression != "" || isText && isUTF16(head))
	if !r.decoded {
		return nil
	}
	r.end = math.MaxInt64
	r.section.Open = func(int64) io.Reader { // a section that starts at zero asks for no other offset
		contents := stored.Open(0)
		if compression != "" {
			contents = r.decode(contents, compression)
		}
		if isText {
			contents = r.asUTF8(contents)
		}
		return contents
	}
	return nil
}

// asUTF8 converts a text that starts with the byte order mark of UTF-16.
func (r *Reader) asUTF8(text io.Reader) io.Reader {
	buffered := bufio.NewReader(text)
	head, _ := buffered.Peek(headSize) // the next read meets the error again
	if isUTF16(head) {
		return r.decode(buffered, UTF16)
	}
	return buffered
}

func (r *Reader) decode(from io.Reader, codec Codec) io.Reader {
	const bufferSize = 128 << 10
	d := &decoding{path: r.section.Path, codec: codec, decoder: r.Decoders[codec], input: watched{Reader: from}}
	d.buffered = bufio.NewReaderSize(&d.input, bufferSize)
	return d
}

// A decoding reads a file through a decoder, and explains what goes wrong.
type decoding struct {
	path     string
	codec    Codec
	decoder  Decoder
	input    watched
	buffered *bufio.Reader // reads input
	output   io.Reader     // nil before each call of decoder
	err      error         // that ended the reading
}

func (d *decoding) Read(p []byte) (n int, _ error) {
	for n == 0 && d.err == nil && len(p) > 0 {
		var err error
		n, err = d.read(p)
		d.err = d.explain(err)
	}
	return n, d.err
}

func (d *decoding) read(p []byte) (n int, err error) {
	if d.output == nil {
		d.output, err = d.decoder(d.buffered)
		if errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
	}
	n, err = d.output.Read(p)
	if errors.Is(err, io.EOF) {
		d.output = nil
		return n, skipZeros(d.buffered)
	}
	return n, err
}

func skipZeros(from *bufio.Reader) error {
	for {
		c, err := from.ReadByte()
		if err != nil {
			return err
		}
		if c != 0 {
			return from.UnreadByte()
		}
	}
}

func (d *decoding) explain(err error) error {
	var problem string
	switch {
	case d.input.err != nil:
		return d.input.err
	case err == nil || errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		problem = fmt.Sprintf("is cut short, after %d bytes", d.input.size)
	case errors.Is(err, ErrDecoderMemory):
		problem = "needs more memory to unpack: raise --memory, or compress it with a smaller window or block"
	case errors.Is(err, errRandomized):
		problem = "has randomized blocks, which only the bzip2 program reads: unpack it with bunzip2"
	default:
		problem = "is damaged: " + err.Error()
	}
	return &DataError{d.path, fmt.Sprintf("the %s data %s", d.codec, problem)}
}

// watched is a decoder's input. It keeps the storage's error, which the decoder
// might report as damage.
type watched struct {
	io.Reader
	size int64 // read so far
	err  error
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.size += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}
