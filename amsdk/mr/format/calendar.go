package format

import (
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

var (
	monthNames = []string{
		"January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December",
	}
	weekdayNames = []string{"Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"}

	errShortYear  = errors.New("has a year of two digits: read the file WithYearsFrom(year), with the earliest that it can be")
	errNoLongYear = errors.New("does not show which number is the year: " +
		"read the file WithYearsFrom(year) and WithDayFirst() or WithMonthFirst(), or else WithTimeLayout(layout)")
	errNoSuchDay = errors.New("is not a day of the calendar")
)

// maxYearDigits keeps the seconds of any year within 64 bits.
const maxYearDigits = 11

// A date is a day of the Gregorian calendar, if it is valid.
type date struct{ year, month, day int }

func (d date) isValid() bool {
	if d.month < 1 || d.month > 12 || d.day < 1 {
		return false
	}
	if d.day <= [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[d.month-1] {
		return true
	}
	return d.month == 2 && d.day == 29 && d.year%4 == 0 && (d.year%100 != 0 || d.year%400 == 0)
}

// days counts from 1970. It is several times quicker than [time.Date].
func (d date) days() int64 {
	// The years here start in March, so that a leap day is the last of its year.
	// They are moved by whole cycles of 400 years, so that none is negative.
	const cycles, daysPerCycle, marchOfYearZero = 1 << 30, 146097, -719468
	year, month := uint64(int64(d.year)+400*cycles), uint64(d.month+9)%12
	if d.month < 3 {
		year--
	}
	centuries := year / 100
	days := year*365 + year/4 - centuries + centuries/4 + (153*month+2)/5
	return int64(days) + int64(d.day-1) - daysPerCycle*cycles + marchOfYearZero
}

// A datePart is a number or a month's name.
type datePart struct{ value, digits int }

func (p datePart) isName() bool  { return p.digits == 0 }
func (p datePart) isShort() bool { return p.digits == 1 || p.digits == 2 }

// datePart takes the next part. Its value is zero and it has no digits if there is none.
func (c *cursor) datePart() datePart {
	value, digits := c.digits(maxYearDigits)
	if digits == 0 {
		return datePart{value: c.name(monthNames)}
	}
	if isLetter(c.peek()) {
		c.takeWord("st", "nd", "rd", "th")
	}
	return datePart{value, digits}
}

// dateSeparator takes what lies between two parts of a date, and returns its first byte.
func (c *cursor) dateSeparator() byte {
	next := c.peek()
	if next == '-' || next == '/' || next == '.' || next == ',' {
		c.take(next)
	}
	c.skipSpaces()
	return next
}

// readDate takes a date off c. It also takes a time of day that comes before the year, as in Mar 1 10:00:00 2026.
func (m *moment) readDate(c *cursor, options *abi.TimeDialect) (err error) {
	if c.name(weekdayNames) != 0 {
		c.dateSeparator()
	}
	sign := c.sign()
	first := c.datePart()
	if next := c.peek(); first.digits == len("20260301") && sign == 0 && next != '-' {
		m.date = date{first.value / 10000, first.value / 100 % 100, first.value % 100}
		return nil
	}
	separator := c.dateSeparator()
	second := c.datePart()
	c.dateSeparator()
	if ahead := *c; first.isName() && ahead.datePart().isShort() && ahead.peek() == ':' {
		if err := m.readClock(c, options); err != nil {
			return err
		}
		c.skipSpaces()
	}
	third := c.datePart()

	switch {
	case first == datePart{} || second == datePart{} || third.isName() || second.digits > 2:
		return errNotMoment
	case first.digits >= 4 && third.isShort():
		m.date = date{first.value, second.value, third.value}
		if sign < 0 {
			m.year = -m.year
		}
		return nil
	case sign != 0 || first.digits > 2 || third.digits != 2 && third.digits != 4:
		return errNotMoment
	case first.isName() && second.isName():
		return errNotMoment
	case first.isName():
		m.month, m.day = first.value, second.value
	case second.isName():
		m.day, m.month = first.value, second.value
	case third.digits == 2 && separator != '.' && !options.DayFirst && !options.MonthFirst:
		return errNoLongYear
	default:
		m.day, m.month, err = dayAndMonth(first.value, second.value, separator, options)
	}
	m.year = third.value
	if third.digits == 2 && err == nil {
		m.year, err = fullYear(third.value, options)
	}
	return err
}

// dayAndMonth orders the two numbers that come before a year.
func dayAndMonth(first, second int, separator byte, options *abi.TimeDialect) (day, month int, _ error) {
	switch {
	case options.MonthFirst:
		return second, first, nil
	case options.DayFirst, separator == '.', first > 12, first == second, min(first, second) == 0:
		return first, second, nil
	case second > 12:
		return second, first, nil
	}
	return 0, 0, fmt.Errorf("may be %d %s or %s %d: read the file WithDayFirst() or WithMonthFirst()",
		first, monthNames[second-1], monthNames[first-1], second)
}

func fullYear(lastDigits int, options *abi.TimeDialect) (int, error) {
	if options.FirstYear == 0 {
		return 0, errShortYear
	}
	return options.FirstYear + (lastDigits-options.FirstYear%100+100)%100, nil
}
