package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Short names for what nearly every command prints.
var (
	rounded = human.Rounded
	elapsed = human.Elapsed
	grouped = human.Grouped
	count   = human.Count
)

// safe spells out whatever in s a terminal would act on, but for tabs and line breaks.
func safe(s string) string { return human.Escape(s, "\n\t") }

// oneLine is [safe] for text that must stay in its line or cell.
func oneLine(s string) string { return human.Escape(s, "") }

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
			s = protocol.FromProto(v).String()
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
