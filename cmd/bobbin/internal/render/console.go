package render

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// A Console is standard error. On a terminal it keeps a block of live lines
// below the messages, and redraws that in place.
type Console struct {
	w io.Writer
	// Size is nil unless w is a terminal that can move its cursor.
	Size func() (columns, rows int)

	mu   sync.Mutex
	live []string
}

// NewConsole returns the console that writes to f.
func NewConsole(f *os.File) *Console {
	c := &Console{w: f}
	if fd := int(f.Fd()); term.IsTerminal(fd) && os.Getenv("TERM") != "dumb" {
		c.Size = func() (int, int) {
			if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 && rows > 0 {
				return columns, rows
			}
			return 80, 24
		}
	}
	return c
}

// Note prints a message, made [Safe], as whole lines.
func (c *Console) Note(format string, args ...any) {
	fmt.Fprintln(c, Safe(strings.TrimRight(fmt.Sprintf(format, args...), "\n")))
}

// Write prints p as it is, above the live lines.
func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(p), c.redraw(string(p), c.live)
}

// Show replaces the live lines. Those that would scroll off the screen are left out.
func (c *Console) Show(lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, rows := c.Size()
	room := max(1, rows-1)
	_ = c.redraw("", lines[max(0, len(lines)-room):]) // there is nowhere to report it
}

// Settle replaces the live lines with some that stay.
func (c *Console) Settle(lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.redraw(strings.Join(append(lines, ""), "\n"), nil) // there is nowhere to report it
}

const (
	eraseLines = "\r\x1b[%dA\x1b[J"
	// With wrapping off, a line takes one row however wide its characters are.
	unwrapped = "\x1b[?7l%s\x1b[?7h\n"
)

// redraw makes one write, so that the terminal does not flicker.
func (c *Console) redraw(text string, live []string) error {
	var b strings.Builder
	if len(c.live) > 0 {
		fmt.Fprintf(&b, eraseLines, len(c.live))
	}
	b.WriteString(text)
	for _, line := range live {
		fmt.Fprintf(&b, unwrapped, line)
	}
	c.live = live
	_, err := io.WriteString(c.w, b.String())
	return err
}
