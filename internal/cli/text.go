package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// safe spells out whatever in s a terminal would act on, but for tabs and line breaks.
func safe(s string) string { return escape(s, "\n\t") }

// oneLine is [safe] for text that must stay in its line or cell.
func oneLine(s string) string { return escape(s, "") }

func escape(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) && !strings.ContainsRune(keep, r):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// A table aligns rows of cells.
type table struct{ w *tabwriter.Writer }

// newTable starts a table, with a row of headings if there are any.
func newTable(w io.Writer, headings ...any) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

// row writes each cell as [cell] does. A failure to write shows in flush.
func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, c := range cells {
		texts[i] = cell(c)
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// field writes a name and its value, unless the value is empty.
func (t table) field(name string, value any) {
	if cell(value) != blank {
		t.row(name+":", value)
	}
}

func (t table) flush() error { return t.w.Flush() }

const blank = "-"

// cell writes a value for people, on one line.
func cell(value any) string {
	var s string
	switch v := value.(type) {
	case []string:
		s = strings.Join(v, ", ")
	case *pb.Resource:
		if v.GetMemoryBytes() != 0 || v.GetMillicores() != 0 {
			s = rpc.FromProto(v).String()
		}
	case *timestamppb.Timestamp:
		if v != nil {
			s = v.AsTime().Local().Format(time.DateTime)
		}
	case time.Duration:
		s = rounded(v).String()
	case enum:
		s = enumName(v)
	default:
		s = fmt.Sprint(v)
	}
	if s == "" {
		return blank
	}
	return oneLine(s)
}

// rounded keeps about three digits of a duration.
func rounded(d time.Duration) time.Duration {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond)
	case d < time.Minute:
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}

// elapsed is the time from start to end, or to now if there is no end yet.
func elapsed(start, end *timestamppb.Timestamp) time.Duration {
	switch {
	case start == nil:
		return 0
	case end == nil:
		return max(0, time.Since(start.AsTime()))
	}
	return end.AsTime().Sub(start.AsTime())
}

// grouped writes 1234567 as 1,234,567.
func grouped(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// count writes "1 node" or "3 nodes".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return grouped(int64(n)) + " " + noun + "s"
}
