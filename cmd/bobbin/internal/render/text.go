// Package render writes what the bobbin command shows: messages and live lines on a
// console, tables, and JSON documents. It knows no command.
//
// Text that someone else may have written passes through [Safe] or [OneLine] on its
// way to a terminal.
package render

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Safe spells out whatever in s a terminal would act on, except tabs and line breaks.
func Safe(s string) string { return human.Escape(s, "\n\t") }

// OneLine is [Safe] for text that must stay in its line or cell.
func OneLine(s string) string { return human.Escape(s, "") }

// A Table aligns rows of cells.
type Table struct{ w *tabwriter.Writer }

// NewTable starts a table, with a row of headings if there are any.
func NewTable(w io.Writer, headings ...any) Table {
	t := Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.Row(headings...)
	}
	return t
}

// Row writes each cell as [cell] does. A failure to write shows in flush.
func (t Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, c := range cells {
		texts[i] = cell(c)
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// Field writes a name and its value, unless the value is empty.
func (t Table) Field(name string, value any) {
	if cell(value) != Blank {
		t.Row(name+":", value)
	}
}

// Flush aligns the rows and writes them.
func (t Table) Flush() error { return t.w.Flush() }

// Blank stands in a cell that has no value.
const Blank = "-"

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
		s = human.Rounded(v).String()
	case enum:
		s = EnumName(v)
	default:
		s = fmt.Sprint(v)
	}
	if s == "" {
		return Blank
	}
	return OneLine(s)
}

var plainShellWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellWord quotes s so that it can be pasted into a shell.
func ShellWord(s string) string {
	if plainShellWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Role is a user's standing in one word.
func Role(user *pb.User) string {
	switch {
	case user.GetRevoked():
		return "revoked"
	case user.GetAdmin():
		return "admin"
	}
	return "user"
}
