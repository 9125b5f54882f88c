package format

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func TestSpellingsOfDatesAndTimes(t *testing.T) {
	type options = abi.TimeDialect
	for _, c := range []struct {
		kind    abi.Kind
		options options
		want    string // the value, or a part of the message
		texts   string
	}{
		{abi.Date, options{}, "2026-03-01", "2026-03-01|2026-3-1|2026/03/01|2026.03.01|20260301|1 Mar 2026|Mar 1, 2026|01-Mar-2026|" +
			"01.03.2026|1.3.2026|1. 3. 2026|March 1st, 2026|Sunday, March 1, 2026|01MAR2026|2026-Mar-01|Mar. 1, 2026|" +
			"2026-03-01 00:00:00|2026-03-01T00:00:00.000+01:00|Mar 1, 2026 12:00 AM|2026-03-01Z"},
		{abi.Date, options{}, "2026-03-13", "13/03/2026|3/13/2026|13-03-2026"},
		{abi.Date, options{}, "-0044-03-15", "-0044-03-15"},
		{abi.Date, options{}, "12026-03-01", "+12026-03-01"},
		{abi.Date, options{}, "may be 3 April or March 4: read the file WithDayFirst() or WithMonthFirst()", "03/04/2026|3-4-2026 0:00"},
		{abi.Date, options{}, "WithYearsFrom(year)", "01-Mar-26|01.03.26|13/03/26|26-03-01"},
		{abi.Date, options{}, "not a day of the calendar", "2026-02-29|1900-02-29|2026-13-01|0000-00-00|31.04.2026|20261301|13/13/2026"},
		{abi.Date, options{}, "make that a time.Time", "2026-03-01 00:00:01|2026-03-01T00:00:00.5"},
		{abi.Date, options{}, "known spelling", "soon|2026-03|Mar 2026|2026-03-01 BC|1 2|Mar Mar 2026|2026-03-01-10|3/4/202|2026-03-011"},
		{abi.Date, options{}, "bare number", "46082|2026"},
		{abi.Date, options{DayFirst: true, FirstYear: 1950}, "2026-04-03", "03/04/2026|3/4/26|03-Apr-26|2026-04-03"},
		{abi.Date, options{DayFirst: true}, "not a day", "04/13/2026"},
		{abi.Date, options{MonthFirst: true, FirstYear: 1950}, "1950-03-04", "03/04/1950|3/4/50|03.04.1950"},
		{abi.Date, options{Unit: 1e6}, "2026-03-01", "1772323200000|20260301"},
		{abi.Time, options{}, "2026-03-01T14:30:00Z", "2026-03-01T14:30:00Z|2026-03-01 14:30|2026-03-01t14:30:00.000z|" +
			"2026-03-01 15:30:00+01|2026-03-01T15:30+0100|2026-03-01 15:30:00 +01:00|2026-03-01 14:30:00 UTC|20260301T143000Z|" +
			"2026-03-01 09:00:00-05:30|2026/03/01 2:30 PM|Mar 1, 2026, 2:30:00\u202fpm|March 1, 2026 at 2:30 p.m.|01.03.2026 14:30|" +
			"Sun, 01 Mar 2026 14:30:00 GMT|Sun, 01 Mar 2026 15:30:00 +0100|01/Mar/2026:07:30:00 -0700|[01/Mar/2026:14:30:00 +0000]|" +
			"Sun Mar  1 14:30:00 2026|Sun Mar 01 15:30:00 +0100 2026|Sun Mar 1 14:30:00 UTC 2026|2026-03-01 15:30:00 +0100 CET|" +
			"2026-03-01T15:30+01:00[Europe/Paris]|Sun Mar 01 2026 15:30:00 GMT+0100 (Central European Time)|2026-03-01 15:23:28+00:53:28"},
		{abi.Time, options{}, "2026-03-01T00:00:00Z", "2026-03-01|2026-02-28 24:00|1 Mar 2026 12 AM"},
		{abi.Time, options{}, "2026-03-01T12:00:00.123456789Z", "2026-03-01 12:00:00,123456789|2026-03-01 12:00:00.1234567891 PM"},
		{abi.Time, options{}, `WithZone("CST", offset)`, "2026-03-01 14:30 CST|Sun Mar 1 14:30:00 CST 2026"},
		{abi.Time, options{}, "WithTimeUnit(unit)", "1772375400|20260301|1.7e9|-1"},
		{abi.Time, options{}, "out of range", "2026-03-01 25:00|2026-03-01 10:60|2026-03-01 13:00 PM|2026-03-01 10:00+24"},
		{abi.Time, options{}, "known spelling", "14:30|2026-03-01 14:3|2026-03-01 14.30|2026-03-01 14:30 Europe/Paris"},
		{abi.Time, options{Zones: "CDT=-18000 CST=-21600 "}, "2026-03-01T14:30:00Z", "2026-03-01 08:30 CST|2026-03-01 09:30 CDT"},
		{abi.Time, options{Unit: 1e9}, "2026-03-01T14:30:00.75Z", "1772375400.75|1.77237540075e9"},
		{abi.Time, options{Unit: 1}, "1969-12-31T23:59:59.999999999Z", "-1"},
		{abi.Time, options{Unit: 1e9}, "too large", "9999999999999999999|1e30"},
		{abi.Time, options{Layout: "20060102150405"}, "2026-03-01T14:30:00Z", "20260301143000|2026-03-01 14:30"},
		{abi.Time, options{Layout: "02/01/2006"}, "does not fit the layout", "04/13/2026"},
		{abi.Time, options{Layout: "2006-01-02 15h04 MST"}, `WithZone("CST", offset)`, "2026-03-01 14h30 CST"},
		{abi.Date, options{Layout: "06/01/02", FirstYear: 1900}, "1926-03-01", "26/03/01"},
	} {
		for text := range strings.SplitSeq(c.texts, "|") {
			value, err := appendMoment(nil, c.kind, []byte(text), &c.options)
			got := Describe(abi.Schema{{Kind: c.kind}}, value)
			if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("%q as a %v with %+v: got %s, %v; want %s", text, c.kind, c.options, got, err, c.want)
			}
		}
	}
}

func TestTimesAreReadAsPackageTimeWritesThem(t *testing.T) {
	layouts := []string{
		time.RFC3339, time.RFC1123Z, time.RubyDate,
		"02/Jan/2006:15:04:05 -0700", "January 2, 2006 3:04:05 PM -07:00", "20060102T150405Z0700",
	}
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.Int64Range(-6e10, 25e10).Draw(t, "seconds")
		zone := time.FixedZone("", 900*rapid.IntRange(-48, 56).Draw(t, "quarters"))
		text := time.Unix(seconds, 0).In(zone).Format(rapid.SampledFrom(layouts).Draw(t, "layout"))
		if got, err := ParseLiteral(&abi.Field{Kind: abi.Time}, text); !bytes.Equal(got, abi.AppendTime(nil, seconds, 0)) {
			t.Fatalf("%s: got %x, %v", text, got, err)
		}
	})
}

// Whatever is read as a literal is printed as a text that is read as the same value.
func FuzzLiterals(f *testing.F) {
	f.Add("Sun, 01 Mar 2026 15:30:00 +0100", uint8(abi.Time))
	f.Add("-12026-3-1", uint8(abi.Date))
	f.Add("-1.50e1", uint8(abi.Decimal))
	f.Fuzz(func(t *testing.T, text string, kind uint8) {
		field := &abi.Field{Kind: max(abi.Kind(kind)%abi.List, abi.String)}
		options := abi.TimeDialect{FirstYear: 1950, Unit: int64(powersOfTen[kind>>6*3])}
		value, err := appendScalar(nil, field, []byte(text), true, &options)
		if err != nil {
			return
		}
		printed, ok := AppendLiteral(nil, field, value)
		if again, err := ParseLiteral(field, string(printed)); !ok || !bytes.Equal(again, value) {
			t.Errorf("%x is printed as %q, which is read as %x, %v", value, printed, again, err)
		}
	})
}
