package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

const secondsPerDay = 24 * 60 * 60

var (
	errNotMoment = errors.New("is not a date or a time in a known spelling, such as 2026-03-01 or 2026-03-01T14:30:00Z: " +
		"for another, read the file WithTimeLayout(layout)")
	errBareNumber = errors.New("is a bare number: for a count since 1970, read the file WithTimeUnit(unit), " +
		"such as time.Second or time.Millisecond, and for the digits of a date WithTimeLayout(layout); " +
		"in a spreadsheet, format the column as dates")
	errNoSuchTime = errors.New("has a time of day or a zone that is out of range")
)

// A moment is a date and a time of day, as a text spells them.
type moment struct {
	date
	seconds, nanoseconds int // since midnight
	offset               int // of its zone, in seconds east of UTC
}

func momentOf(t time.Time) moment {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	_, offset := t.Zone()
	return moment{date{year, int(month), day}, (hour*60+minute)*60 + second, t.Nanosecond(), offset}
}

// appendMoment encodes text as a Date or a Time. A Date is the one that is written, whatever its zone.
func appendMoment(dst []byte, kind abi.Kind, text []byte, options *abi.TimeDialect) ([]byte, error) {
	if kind == abi.Date && options.Layout == "" {
		if dst, ok := appendPlainDate(dst, text); ok {
			return dst, nil
		}
	}
	m, err := parseMoment(kind, text, options)
	if err != nil {
		return dst, err
	}
	days := m.days()
	switch {
	case kind == abi.Time:
		return abi.AppendTime(dst, days*secondsPerDay+int64(m.seconds-m.offset), m.nanoseconds), nil
	case m.seconds != 0 || m.nanoseconds != 0:
		return dst, errors.New("has a time of day, and its field is a date: make that a time.Time")
	case days < math.MinInt32 || days > math.MaxInt32:
		return dst, errTooLarge
	}
	return binary.BigEndian.AppendUint64(dst, uint64(days)^abi.SignBit), nil
}

func parseMoment(kind abi.Kind, text []byte, options *abi.TimeDialect) (moment, error) {
	if options.Layout != "" {
		if t, err := time.ParseInLocation(options.Layout, string(text), time.UTC); err == nil {
			return momentInLayout(t, options)
		}
	}
	isCount := isBareNumber(text)
	startsAsISO := len(text) >= len("2026-03-01") && isDigit(text[3]) && text[4] == '-'
	if options.Layout != "" && !startsAsISO && (!isCount || options.Unit == 0) {
		return moment{}, fmt.Errorf("does not fit the layout %q", options.Layout)
	}
	if !isCount {
		return parseSpelled(text, options)
	}
	if kind == abi.Date && len(text) == len("20260301") {
		// A midnight that is counted in any unit ends in 00, so it is never such a date.
		if m, err := parseSpelled(text, options); err == nil || options.Unit == 0 {
			return m, err
		}
	}
	return parseCount(text, options.Unit)
}

// momentInLayout settles what package time has guessed: a zone from its name, and a century.
func momentInLayout(t time.Time, options *abi.TimeDialect) (m moment, err error) {
	m = momentOf(t)
	layout := options.Layout
	if name, _ := t.Zone(); strings.Contains(layout, "MST") && !strings.Contains(layout, "-07") && !strings.Contains(layout, "Z07") {
		c := cursor(name)
		if err := m.readZone(&c, options); err != nil {
			return m, err
		}
	}
	if strings.Contains(layout, "06") && !strings.Contains(layout, "2006") {
		if m.year, err = fullYear(m.year%100, options); err == nil && !m.isValid() {
			err = errNoSuchDay
		}
	}
	return m, err
}

// isBareNumber reports whether text has only digits, perhaps with a sign, a point and an exponent.
func isBareNumber(text []byte) bool {
	c := cursor(text)
	c.sign()
	_, digits := c.digits(len(c))
	if c.take('.') {
		c.digits(len(c))
	}
	if c.take('e') || c.take('E') {
		c.sign()
		c.digits(len(c))
	}
	return digits > 0 && len(c) == 0
}

// parseCount reads a number of units since 1970, exactly.
func parseCount(text []byte, unit int64) (moment, error) {
	const mostDigits, mostSeconds = 19, 1e17
	if unit == 0 {
		return moment{}, errBareNumber
	}
	count, err := decimal.Parse(text)
	if err != nil || count.Digits()-count.Scale() > mostDigits {
		return moment{}, errTooLarge
	}
	exact := count.Round(9).Mul(decimal.New(unit, 9).Trim())
	if exact.Abs().Cmp(decimal.New(mostSeconds, 0)) > 0 {
		return moment{}, errTooLarge
	}
	whole := exact.Round(0)
	_, seconds, _ := whole.Parts()
	_, nanoseconds, _ := exact.Sub(whole).Round(9).Parts()
	return momentOf(time.Unix(int64(seconds), int64(nanoseconds)).UTC()), nil
}

func parseSpelled(text []byte, options *abi.TimeDialect) (m moment, _ error) {
	c := cursor(text)
	if c.take('[') { // as in Apache's logs
		c = bytes.TrimSuffix(c, []byte("]"))
	}
	if err := m.readDate(&c, options); err != nil {
		return m, err
	}
	if len(c) > 0 && m == (moment{date: m.date}) {
		if !c.take('T') && !c.take('t') && !c.take(':') && !c.take('_') {
			c.take(',')
			c.skipSpaces()
			c.takeWord("at")
			c.skipSpaces()
		}
		var err error
		if isDigit(c.peek()) {
			err = m.readClock(&c, options)
		} else if c.peek() != '-' { // 2026-03-01-10 has an hour, and not a zone
			err = m.readZone(&c, options)
		}
		if err != nil {
			return m, err
		}
	}
	switch {
	case len(c) > 0:
		return m, errNotMoment
	case !m.isValid():
		return m, errNoSuchDay
	}
	return m, nil
}

// sixties takes hours, and any minutes and seconds, with or without colons. It returns how many of the three it found.
func (c *cursor) sixties() (hours, seconds, parts int, _ error) {
	hours, digits := c.digits(2)
	if digits == 0 {
		return 0, 0, 0, errNotMoment
	}
	for parts = 1; parts < 3 && (c.take(':') || isDigit(c.peek())); parts++ {
		n, digits := c.digits(2)
		isLeapSecond := parts == 2 && n == 60
		switch {
		case digits != 2:
			return 0, 0, 0, errNotMoment
		case n >= 60 && !isLeapSecond:
			return 0, 0, 0, errNoSuchTime
		case parts == 1:
			n *= 60
		}
		seconds += n
	}
	return hours, seconds, parts, nil
}

// readClock takes a time of day and its zone. Digits beyond the nanosecond are dropped.
func (m *moment) readClock(c *cursor, options *abi.TimeDialect) error {
	hours, seconds, parts, err := c.sixties()
	if err != nil {
		return err
	}
	if parts == 3 && (c.take('.') || c.take(',')) {
		fraction, digits := c.digits(9)
		m.nanoseconds = fraction * int(powersOfTen[9-digits])
		c.digits(len(*c))
	}
	c.skipSpaces()
	ahead := *c
	if half := ahead.peek() | 0x20; ahead.takeWord("AM", "PM") || ahead.takeWord("a", "p") && ahead.take('.') && ahead.takeWord("m") {
		if hours > 12 {
			return errNoSuchTime
		}
		hours %= 12
		if half == 'p' {
			hours += 12
		}
		*c = ahead
		c.take('.')
		c.skipSpaces()
	}
	m.seconds = hours*60*60 + seconds
	if m.seconds > secondsPerDay {
		return errNoSuchTime
	}
	return m.readZone(c, options)
}

// readZone takes a zone, if there is one.
func (m *moment) readZone(c *cursor, options *abi.TimeDialect) error {
	m.offset = 0
	if !c.takeWord("Z", "UTC", "GMT", "UT") && isLetter(c.peek()) {
		return m.readZoneName(c, options)
	}
	if sign := c.sign(); sign != 0 {
		hours, seconds, _, err := c.sixties()
		if err != nil {
			return err
		} else if hours > 23 {
			return errNoSuchTime
		}
		m.offset = sign * (hours*60*60 + seconds)
	}
	// Go, Java and JavaScript add the zone's name, which says no more than its offset.
	ahead := *c
	ahead.skipSpaces()
	if next := ahead.peek(); next == '[' || next == '(' {
		if end := bytes.IndexAny(ahead, "])"); end >= 0 {
			*c = ahead[end+1:]
		}
	} else if len(ahead.letters()) >= len("UTC") {
		*c = ahead
	}
	return nil
}

func (m *moment) readZoneName(c *cursor, options *abi.TimeDialect) error {
	name := c.letters()
	for zone := range strings.FieldsSeq(options.Zones) {
		known, offset, _ := strings.Cut(zone, "=")
		if seconds, err := strconv.ParseInt(offset, 10, 32); err == nil && strings.EqualFold(known, string(name)) {
			m.offset = int(seconds)
			return nil
		}
	}
	if len(name) < len("CET") || len(name) > len("ACWST") || c.peek() == '/' {
		return errNotMoment
	}
	return fmt.Errorf("names the zone %s, and such names differ from place to place: read the file WithZone(%q, offset)", name, name)
}
