package parquet

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/parquet-go/bitpack/unsafecast"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// A storedType is what the values of a column mean.
type storedType struct {
	kind  abi.Kind // that holds them best, or zero if none does
	load  func(*typed, *decode.Values)
	width int
	scale int
	tick  time.Duration // the unit of an integer that counts time

	isTimeOfDay, isUUID bool
}

func storedTypeOf(leaf *decode.Node) storedType {
	s := storedType{width: leaf.Width}
	switch leaf.Type {
	case meta.Boolean:
		s.kind, s.load = abi.Bool, loadIntegers[uint8]
	case meta.Int32:
		s.kind, s.load = abi.Int, loadIntegers[int32]
	case meta.Int64:
		s.kind, s.load = abi.Int, loadIntegers[int64]
	case meta.Int96:
		s.kind, s.load = abi.Time, loadInt96
	case meta.Float:
		s.kind, s.load = abi.Float32, loadFloat32
	case meta.Double:
		s.kind, s.load = abi.Float64, loadIntegers[int64]
	default:
		s.kind, s.load = abi.Bytes, loadTexts
	}
	isInteger, isBytes := s.kind == abi.Int, s.kind == abi.Bytes
	switch logical := leaf.Logical.(type) {
	case *meta.IntType:
		if isInteger && !logical.IsSigned {
			s.kind, s.load = abi.Uint, loadUnsigned
		}
	case *meta.DecimalType:
		s.kind, s.scale = abi.Decimal, int(logical.Scale)
		if isBytes {
			s.load = loadLongDecimals
		}
		if !isBytes && !isInteger || s.scale < 0 || s.scale > decimal.MaxDigits {
			s.kind = 0
		}
	case *meta.DateType:
		if leaf.Type == meta.Int32 {
			s.kind = abi.Date
		}
	case *meta.TimestampType:
		if isInteger && logical.Unit.Value != nil {
			s.kind, s.tick = abi.Time, logical.Unit.Value.Duration()
		}
	case *meta.TimeType:
		if isInteger && logical.Unit.Value != nil {
			s.isTimeOfDay, s.tick = true, logical.Unit.Value.Duration()
		}
	case *meta.Float16Type:
		if s.width == 2 {
			s.kind, s.load = abi.Float32, loadFloat16
		}
	case *meta.UUIDType:
		s.isUUID = s.width == 16
	case *meta.StringType, *meta.EnumType, *meta.JsonType:
		if isBytes {
			s.kind = abi.String
		}
	}
	return s
}

// The loaders take the machine to be little-endian, as all that Bobbin runs on are.

func loadIntegers[T uint8 | int32 | uint32 | int64](t *typed, stored *decode.Values) {
	from := unsafecast.Slice[T](stored.Data)
	to := decode.Resized(t.numbers, len(from))
	for i, n := range from {
		to[i] = int64(n)
	}
	t.numbers = to
}

// loadUnsigned gives high halves to numbers of 64 bits, so that the steps need not know that they have no sign.
func loadUnsigned(t *typed, stored *decode.Values) {
	if stored.Width == 4 {
		loadIntegers[uint32](t, stored)
		return
	}
	loadIntegers[int64](t, stored)
	t.extra = decode.Resized(t.extra, t.count)
	clear(t.extra)
}

func loadFloat32(t *typed, stored *decode.Values) {
	t.numbers = decode.Resized(t.numbers, t.count)
	for i, f := range unsafecast.Slice[float32](stored.Data) {
		t.numbers[i] = int64(math.Float64bits(float64(f)))
	}
}

func loadFloat16(t *typed, stored *decode.Values) {
	t.numbers = decode.Resized(t.numbers, t.count)
	for i, half := range unsafecast.Slice[uint16](stored.Data) {
		exponent, fraction := int(half>>10&31), float64(half&1023)
		f := math.Ldexp(1024+fraction, exponent-25)
		switch {
		case exponent == 0:
			f = math.Ldexp(fraction, -24)
		case exponent == 31 && fraction == 0:
			f = math.Inf(1)
		case exponent == 31:
			f = math.NaN()
		}
		t.numbers[i] = int64(math.Float64bits(f) | uint64(half>>15)<<63)
	}
}

const secondsInDay = 24 * 60 * 60

// loadInt96 reads the nanoseconds of a day, and the Julian number of that day.
func loadInt96(t *typed, stored *decode.Values) {
	const julian1970 = 2_440_588
	t.numbers = decode.Resized(t.numbers, t.count)
	for i := range t.numbers {
		t.numbers[i] = int64(binary.LittleEndian.Uint64(stored.At(i)))
	}
	ticksToTime(t, time.Nanosecond)
	for i := range t.numbers {
		day := int32(binary.LittleEndian.Uint32(stored.At(i)[8:]))
		t.numbers[i] += (int64(day) - julian1970) * secondsInDay
	}
}

// loadLongDecimals reads big-endian numbers of any length.
func loadLongDecimals(t *typed, stored *decode.Values) {
	t.numbers, t.extra = decode.Resized(t.numbers, t.count), decode.Resized(t.extra, t.count)
	allShort := true
	for i := range t.numbers {
		digits, fits := stored.At(i), true
		var high, low int64
		if len(digits) == 16 {
			high, low, digits = int64(binary.BigEndian.Uint64(digits)), int64(binary.BigEndian.Uint64(digits[8:])), nil
		} else if len(digits) > 0 && digits[0] >= 0x80 {
			high, low = -1, -1
		}
		for _, b := range digits {
			fits = fits && high>>55 == high>>63
			high, low = high<<8|int64(uint64(low)>>56), low<<8|int64(b)
		}
		t.numbers[i], t.extra[i] = low, high
		if isShort := high == low>>63; !isShort || !fits {
			allShort = false
			if _, ok := t.decimal(int32(i)); !ok || !fits {
				t.numbers[i], t.extra[i] = 0, 0
				t.reject(i, "has more than the %d digits that an mr.Decimal holds", decimal.MaxDigits)
			}
		}
	}
	if allShort {
		t.extra = t.extra[:0]
	}
}

func loadTexts(t *typed, stored *decode.Values) {
	t.text, t.spans = stored.Data, stored.Spans
	if stored.Width > 0 {
		t.spanEvenly(stored.Width)
	}
}

func (t *typed) spanEvenly(width int) {
	t.own.spans = decode.Resized(t.own.spans, t.count)
	t.spans = t.own.spans
	for i := range t.spans {
		t.spans[i] = decode.Span{Start: uint32(i * width), End: uint32((i + 1) * width)}
	}
}
