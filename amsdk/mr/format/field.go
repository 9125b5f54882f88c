package format

import (
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func appendField(dst []byte, kind abi.Kind, text []byte, bits uint64) []byte {
	switch kind {
	case abi.Bool:
		return strconv.AppendBool(dst, bits != 0)
	case abi.Uint:
		return strconv.AppendUint(dst, bits, 10)
	case abi.Int:
		return strconv.AppendInt(dst, int64(bits^abi.SignBit), 10)
	case abi.Float64:
		return appendFloat(dst, abi.FloatFromBits(bits), 64)
	case abi.Float32:
		return appendFloat(dst, abi.FloatFromBits(bits), 32)
	}
	return append(dst, text...)
}

// appendFloat writes the shortest digits that read back as f. Like JSON, it
// keeps exponents for the very large and the very small.
func appendFloat(dst []byte, f float64, size int) []byte {
	format := byte('f')
	if abs := max(f, -f); abs >= 1e21 || abs < 1e-6 && abs != 0 {
		format = 'e'
	}
	return strconv.AppendFloat(dst, f, format, -1, size)
}

// Describe renders an encoded key for a message, as far as it is well formed.
func Describe(schema abi.Schema, data []byte) string {
	var fields []string
	for i, field := range schema {
		text, bits, rest, ok := field.Kind.Cut(data, i == len(schema)-1)
		if !ok {
			fields = append(fields, "...")
			break
		}
		data = rest
		if isText(field.Kind) {
			fields = append(fields, quote(text))
		} else {
			fields = append(fields, string(appendField(nil, field.Kind, nil, bits)))
		}
	}
	if len(schema) == 1 {
		return fields[0]
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func quote(text []byte) string {
	const shown = 80
	if len(text) > shown {
		return strconv.Quote(string(text[:shown])) + "..."
	}
	return strconv.Quote(string(text))
}
