package parquet

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// typed has values of a column, in the kind of the field that they are read into.
type typed struct {
	count int
	// numbers has integers, days, the bits of float64s, the seconds of times, or the low halves of decimals.
	numbers []int64
	// extra has the nanoseconds of times, or the high halves of decimals. It is empty if decimals need none.
	extra []int64
	scale int
	// text has strings and bytes at spans. Both are borrowed from the file's page, or from own.
	text  []byte
	spans []decode.Span
	own   struct {
		text  []byte
		spans []decode.Span
	}
	// unfit says what is wrong with each value that the field cannot hold.
	unfit map[int32]string
}

func (t *typed) reject(i int, format string, args ...any) {
	if t.unfit == nil {
		t.unfit = map[int32]string{}
	}
	if t.unfit[int32(i)] == "" {
		t.unfit[int32(i)] = fmt.Sprintf(format, args...)
	}
}

func (t *typed) decimal(i int32) (decimal.Decimal, bool) {
	if len(t.extra) == 0 {
		return decimal.New(t.numbers[i], t.scale), true
	}
	return decimal.FromParts(t.extra[i], uint64(t.numbers[i]), t.scale)
}

// A conversion loads stored values, and then takes steps that turn them into the field's kind.
// It keeps their order, so it also converts the bounds in a file's statistics.
type conversion struct {
	load  func(*typed, *decode.Values)
	steps []func(*typed)
	scale int
}

func (c *conversion) apply(t *typed, stored *decode.Values) {
	t.count, t.scale, t.extra, t.unfit = stored.Count, c.scale, t.extra[:0], nil
	c.load(t, stored)
	for _, step := range c.steps {
		step(t)
	}
}

// convertTo returns a conversion from s to a field, or reports that there is none that keeps every value.
func (s storedType) convertTo(field *abi.Field, maxText int) (c conversion, ok bool) {
	c = conversion{load: s.load, scale: s.scale}
	then := func(step func(*typed)) { c.steps = append(c.steps, step) }
	isInteger := s.kind == abi.Int || s.kind == abi.Uint
	isExact := isInteger || s.kind == abi.Decimal
	switch to := field.Kind; {
	case field.Duration || s.isTimeOfDay:
		then(func(t *typed) { toDuration(t, s.tick) })
		return c, field.Duration && s.kind == abi.Int && s.tick > 0
	case to == abi.Int || to == abi.Uint:
		if to != s.kind || cmp.Or(field.Bits, 64) < 8*s.width {
			then(func(t *typed) { toInteger(t, field) })
		}
		return c, isInteger || s.kind == abi.Decimal && s.scale == 0
	case to == abi.Decimal:
		return c, isExact
	case (to == abi.Float64 || to == abi.Float32) && isExact:
		then(func(t *typed) { toFloat(t, to == abi.Float32, isInteger) })
		return c, true
	case to == abi.Float64:
		return c, s.kind == abi.Float64 || s.kind == abi.Float32
	case to == abi.Time && s.kind == abi.Date:
		then(daysToTime)
		return c, true
	case to == abi.Time && s.tick > 0:
		then(func(t *typed) { ticksToTime(t, s.tick) })
	case to == abi.String && s.isUUID:
		then(spellUUIDs)
		return c, true
	case to.IsText():
		then(func(t *typed) { checkLengths(t, field.Length, maxText) })
		return c, s.kind.IsText() && (field.Length == 0 || s.width == 0 || field.Length == s.width)
	}
	return c, s.kind == field.Kind
}

func checkLengths(t *typed, exactly, most int) {
	if exactly == 0 && len(t.text) <= most {
		return
	}
	for i, s := range t.spans {
		if length := int(s.End - s.Start); length > most {
			t.reject(i, "has %d bytes, and the limit at this --memory is %d", length, most)
		} else if exactly > 0 && length != exactly {
			t.reject(i, "has %d bytes, and its field holds %d: declare that as []byte", length, exactly)
		}
	}
}

func spellUUIDs(t *typed) {
	text := t.own.text[:0]
	for _, s := range t.spans {
		id := t.text[s.Start:s.End]
		text = hex.AppendEncode(text, id[:4])
		for _, part := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
			text = hex.AppendEncode(append(text, '-'), part)
		}
	}
	t.text, t.own.text = text, text
	t.spanEvenly(36)
}

func toInteger(t *typed, field *abi.Field) {
	size := cmp.Or(field.Bits, 64)
	for i, n := range t.numbers {
		high := n >> 63
		if len(t.extra) > 0 {
			high = t.extra[i]
		}
		fits := high == n>>63 && n>>(size-1) == high
		if field.Kind == abi.Uint {
			fits = high == 0 && uint64(n)>>size == 0
		}
		if !fits {
			value, _ := t.decimal(int32(i))
			t.reject(i, "holds %v, which does not fit in %s: give its field a wider type", value, goType(field))
		}
	}
}

// toFloat gives the float that is nearest to each decimal. An integer must be kept exactly.
func toFloat(t *typed, single, exactly bool) {
	size, mantissa, exactPowers := 64, 53, 22
	if single {
		size, mantissa, exactPowers = 32, 24, 10
	}
	// One division rounds correctly if both of its sides are exact.
	divisor, isQuick := math.Pow10(t.scale), t.scale <= exactPowers
	for i, n := range t.numbers {
		f := float64(n) / divisor
		if isShort := len(t.extra) == 0 || t.extra[i] == n>>63; !isQuick || !isShort || n>>mantissa != n>>63 {
			value, _ := t.decimal(int32(i))
			text := value.String()
			f, _ = strconv.ParseFloat(text, size) // 38 digits are in the range of a float32
			if exactly && strconv.FormatFloat(f, 'f', 0, 64) != text {
				t.reject(i, "holds %s, which a float%d would round: declare its field as an integer", text, size)
			}
		} else if single {
			f = float64(float32(n) / float32(divisor))
		}
		t.numbers[i] = int64(math.Float64bits(f))
	}
}

func toDuration(t *typed, tick time.Duration) {
	for i, n := range t.numbers {
		t.numbers[i] *= int64(tick)
		if t.numbers[i]/int64(tick) != n {
			t.reject(i, "holds %d times %v, which does not fit in a time.Duration", n, tick)
		}
	}
}

func daysToTime(t *typed) {
	t.extra = decode.Resized(t.extra, t.count)
	for i := range t.numbers {
		t.numbers[i], t.extra[i] = t.numbers[i]*secondsInDay, 0
	}
}

func ticksToTime(t *typed, tick time.Duration) {
	t.extra = decode.Resized(t.extra, t.count)
	perSecond := int64(time.Second / tick)
	for i, n := range t.numbers {
		seconds, ticks := n/perSecond, n%perSecond
		if ticks < 0 {
			seconds, ticks = seconds-1, ticks+perSecond
		}
		t.numbers[i], t.extra[i] = seconds, ticks*int64(tick)
	}
}
