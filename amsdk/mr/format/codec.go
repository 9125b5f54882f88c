package format

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

// A Codec is a way to store a file's contents that has it read from its start:
// a kind of compression, or UTF-16. Its value is its name in messages.
type Codec string

// The codecs.
const (
	Gzip         Codec = "gzip"
	Bzip2        Codec = "bzip2"
	Zstd         Codec = "zstd"
	Zlib         Codec = "deflate"       // Hadoop's DefaultCodec
	Snappy       Codec = "snappy"        // the framing format
	LZ4          Codec = "lz4"           // the frame format
	HadoopSnappy Codec = "Hadoop snappy" // in Hadoop's blocks
	HadoopLZ4    Codec = "Hadoop lz4"    // in Hadoop's blocks
	UTF16        Codec = "UTF-16"        // with a byte order mark
)

// headSize is enough of a file to tell its codec.
const headSize = 10

// compressionByName returns the compression that a file's extension stands for, if any.
func compressionByName(file string) Codec {
	switch strings.ToLower(path.Ext(file)) {
	case ".gz", ".gzip":
		return Gzip
	case ".bz2":
		return Bzip2
	case ".zst", ".zstd":
		return Zstd
	case ".deflate", ".zlib", ".zz":
		return Zlib
	case ".sz":
		return Snappy
	case ".snappy":
		return HadoopSnappy
	case ".lz4":
		return HadoopLZ4
	}
	return ""
}

// HasCompressedName reports whether a file's name says that it is compressed.
func HasCompressedName(file string) bool { return compressionByName(file) != "" }

// compressionByMagic returns the compression that a file's first bytes show, if any.
// Hadoop's blocks have no such mark.
func compressionByMagic(head []byte) Codec {
	switch {
	case startsWith(head, "\x1f\x8b\x08"):
		return Gzip
	case isBzip2(head):
		return Bzip2
	case startsWith(head, "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"):
		return Zstd
	case startsWith(head, "\x78\x9c"): // at the default level; the marks of the others can start a text
		return Zlib
	case startsWith(head, "\xff\x06\x00\x00sNaPpY"):
		return Snappy
	case startsWith(head, "\x04\x22\x4d\x18", "\x02\x21\x4c\x18"):
		return LZ4
	}
	return ""
}

// compressionOf returns the compression of a file that is not empty, if it has one.
func compressionOf(file string, head []byte, isText bool) Codec {
	named, marked := compressionByName(file), compressionByMagic(head)
	switch {
	case named == "" && !isText:
		return "" // binary records may start with anything
	case marked != "":
		return marked
	case isText && wasUnpacked(named, head):
		return ""
	}
	return named
}

// wasUnpacked recognises a text that has kept the name of its compressed form,
// as it may when a browser downloads it. The file lacks the codec's magic, and
// is not just damaged or cut short.
func wasUnpacked(named Codec, head []byte) bool {
	alwaysHasMagic := named == Gzip || named == Bzip2 || named == Zstd
	isControl := func(c byte) bool { return c < '\t' }
	return alwaysHasMagic && len(head) == headSize && !slices.ContainsFunc(head, isControl)
}

// isBzip2 looks as far as the mark of the first block, or of the end, since a text can start with BZh.
func isBzip2(head []byte) bool {
	return len(head) == headSize && startsWith(head, "BZh") && startsWith(head[4:], "1AY&SY", "\x17\x72\x45\x38\x50\x90")
}

func isUTF16(head []byte) bool {
	isUTF32 := startsWith(head, "\xff\xfe\x00\x00")
	return startsWith(head, "\xff\xfe", "\xfe\xff") && !isUTF32
}

func startsWith(head []byte, magics ...string) bool {
	return slices.ContainsFunc(magics, func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) })
}
