package mr

import (
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// A Decimal is an exact number of up to 38 digits, for money and the like. It has the
// methods Add, Sub, Mul, Div, Round, Cmp, Equal, Float64 and String, among others.
type Decimal = decimal.Decimal

// NewDecimal returns unscaled / 10^scale, so NewDecimal(1999, 2) is 19.99.
func NewDecimal(unscaled int64, scale int) Decimal { return decimal.New(unscaled, scale) }

// ParseDecimal reads a number such as "-19.90", and keeps its scale.
func ParseDecimal(text string) (Decimal, error) { return decimal.Parse(text) }

// A Date is a day of the calendar, without a time or a zone. It counts days
// from 1970-01-01, so dates compare with < and ==, and d+1 is the day after d.
type Date int32

const secondsInDay = 24 * 60 * 60

// NewDate returns a date. As in [time.Date], the 32nd of October is the 1st of November.
func NewDate(year int, month time.Month, day int) Date {
	return Date(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsInDay)
}

// DateOf returns the day that t falls on, in t's own time zone.
func DateOf(t time.Time) Date { return NewDate(t.Date()) }

// ParseDate reads a date such as "2026-03-01".
func ParseDate(text string) (Date, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return 0, err
	}
	return DateOf(t), nil
}

// Time returns the start of the day in UTC.
func (d Date) Time() time.Time { return time.Unix(int64(d)*secondsInDay, 0).UTC() }

// Year returns the year of d.
func (d Date) Year() int { return d.Time().Year() }

// Month returns the month of d.
func (d Date) Month() time.Month { return d.Time().Month() }

// Day returns the day of the month.
func (d Date) Day() int { return d.Time().Day() }

// AddDate returns a later or an earlier date, as [time.Time.AddDate] does.
func (d Date) AddDate(years, months, days int) Date {
	return DateOf(d.Time().AddDate(years, months, days))
}

func (d Date) String() string { return d.Time().Format(time.DateOnly) }

// MarshalText implements encoding.TextMarshaler.
func (d Date) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Date) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDate(string(text))
	return err
}

// Desc is a key or a value that sorts in descending order. In a file it is just its Value.
// A field of a struct does the same with a tag:
//
//	Revenue mr.Decimal `mr:"desc"`
type Desc[T any] struct {
	Value T `mr:"desc"`
}
