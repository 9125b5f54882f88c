package input

import "bytes"

const (
	byteOrderMark = "\xef\xbb\xbf"
	headSize      = 10
)

// notText recognises files that would otherwise be counted as lines of
// nonsense, and says what to do with them.
func notText(head []byte) string {
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	const unpack = ": unpack it first"
	switch {
	case starts("\x1f\x8b\x08"):
		return "the file is compressed with gzip" + unpack
	case starts("\x28\xb5\x2f\xfd"):
		return "the file is compressed with zstd" + unpack
	case starts("\xfd7zXZ\x00"):
		return "the file is compressed with xz" + unpack
	case starts("BZh") && bytes.HasSuffix(head, []byte("1AY&SY")):
		return "the file is compressed with bzip2" + unpack
	case starts("PK\x03\x04"):
		return "the file is a zip archive" + unpack
	case starts("\xff\xfe"), starts("\xfe\xff"):
		return "the file is UTF-16: convert it with iconv -f UTF-16 -t UTF-8"
	}
	return ""
}
