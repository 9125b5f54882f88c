package mrtest

import (
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"io"
	"strings"
	"unicode/utf16"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// decoders are those of a cluster that the standard library has.
var decoders = map[format.Codec]format.Decoder{
	format.Gzip:  decodeGzip,
	format.Bzip2: func(from *bufio.Reader) (io.Reader, error) { return bzip2.NewReader(from), nil },
	format.Zlib:  func(from *bufio.Reader) (io.Reader, error) { return zlib.NewReader(from) },
	format.UTF16: decodeUTF16,
}

func decodeGzip(from *bufio.Reader) (io.Reader, error) {
	member, err := gzip.NewReader(from)
	if err != nil {
		return nil, err
	}
	member.Multistream(false)
	return member, nil
}

func decodeUTF16(from *bufio.Reader) (io.Reader, error) {
	data, err := io.ReadAll(from)
	if err != nil {
		return nil, err
	}
	var order binary.ByteOrder = binary.BigEndian
	if data[0] == 0xff { // the byte order mark
		order = binary.LittleEndian
	}
	var units []uint16
	for data = data[2:]; len(data) >= 2; data = data[2:] {
		units = append(units, order.Uint16(data))
	}
	if len(data) > 0 {
		units = append(units, '\ufffd') // for half a unit
	}
	return strings.NewReader(string(utf16.Decode(units))), nil
}
