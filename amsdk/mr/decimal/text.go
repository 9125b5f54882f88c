package decimal

import (
	"errors"
	"slices"
	"strconv"
)

// These are the errors of [Parse], which wraps them. Each is a sentence without its subject.
var (
	ErrSyntax = errors.New("is not a decimal number")
	ErrRange  = errors.New("has more than 38 digits")
)

type parseError struct {
	text string
	err  error
}

func (e parseError) Error() string {
	return strconv.Quote(e.text[:min(len(e.text), 80)]) + " " + e.err.Error()
}
func (e parseError) Unwrap() error { return e.err }

// Parse reads a number such as -19.90 or 1.5e3. Its scale is that of the text.
func Parse[Text string | []byte](text Text) (Decimal, error) {
	d, err := parse(text)
	if err != nil {
		return Decimal{}, parseError{string(text), err}
	}
	return d, nil
}

func parse[Text string | []byte](text Text) (Decimal, error) {
	var w wide
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		w.negative, text = text[0] == '-', text[1:]
	}
	digits, point := 0, false
	for ; len(text) > 0 && text[0]|0x20 != 'e'; text = text[1:] {
		digit := uint64(text[0] - '0')
		switch {
		case text[0] == '.' && !point:
			point = true
			continue
		case digit > 9:
			return Decimal{}, ErrSyntax
		case digits < 19:
			w.magnitude[0] = w.magnitude[0]*10 + digit
		case w.magnitude[len(w.magnitude)-1] != 0:
			return Decimal{}, ErrRange
		default:
			w.magnitude = w.times(10, digit)
		}
		digits++
		if point {
			w.scale++
		}
	}
	if digits == 0 {
		return Decimal{}, ErrSyntax
	}
	if len(text) > 0 {
		exponent, err := strconv.ParseInt(string(text[1:]), 10, 16)
		if errors.Is(err, strconv.ErrSyntax) {
			return Decimal{}, ErrSyntax
		}
		w.scale -= int(exponent)
	}
	if w.scale < 0 && w.sign() != 0 && (w.scale < -MaxDigits || w.isTooLong()) {
		return Decimal{}, ErrRange
	}
	if d, ok := w.scaled(0).fit(); ok {
		return d, nil
	}
	return Decimal{}, ErrRange
}

// Append adds the text of d to dst, with as many digits after the point as its scale.
func (d Decimal) Append(dst []byte) []byte {
	if d.high < 0 {
		dst = append(dst, '-')
	}
	start := len(dst)
	if m := d.magnitude(); m.high == 0 {
		dst = strconv.AppendUint(dst, m.low, 10)
	} else {
		const lowDigits = 19
		high, low := magnitude{m.low, m.high}.divideByWord(1e19)
		dst = strconv.AppendUint(dst, high[0], 10)
		dst = padWithZeros(strconv.AppendUint(dst, low, 10), len(dst), lowDigits)
	}
	if d.scale == 0 {
		return dst
	}
	dst = padWithZeros(dst, start, d.Scale()+1)
	return slices.Insert(dst, len(dst)-d.Scale(), '.')
}

// padWithZeros makes the number at text[start:] at least the given count of digits long.
func padWithZeros(text []byte, start, digits int) []byte {
	for len(text)-start < digits {
		text = slices.Insert(text, start, '0')
	}
	return text
}

func (d Decimal) String() string { return string(d.Append(nil)) }

// MarshalText implements encoding.TextMarshaler.
func (d Decimal) MarshalText() ([]byte, error) { return d.Append(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Decimal) UnmarshalText(text []byte) (err error) {
	*d, err = Parse(text)
	return err
}

// Float64 returns the float that is nearest to d.
func (d Decimal) Float64() float64 {
	const exactInteger, exactScale = 1 << 53, 19
	if n := int64(d.low); d.isShort() && -exactInteger < n && n < exactInteger && d.scale <= exactScale {
		return float64(n) / float64(powersOfTen[d.scale].low)
	}
	f, _ := strconv.ParseFloat(d.String(), 64) // the text is a number in range
	return f
}
