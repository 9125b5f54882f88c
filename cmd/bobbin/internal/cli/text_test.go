package cli

import (
	"io"
	"math"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestTextCannotDriveATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"plain é 語 \ufffd":   "plain é 語 \ufffd",
		"\x1b[2J\r\a":        `\x1b[2J\r\a`,
		"\u009b1m \u202eabc": `\u009b1m \u202eabc`,
		"\xff\x9b":           `\xff\x9b`,
		"a\tb\n":             `a\tb\n`,
	} {
		if got := oneLine(text); got != want {
			t.Errorf("oneLine(%q) = %q, want %q", text, got, want)
		}
	}
	if got := safe("a\tb\n\x1b"); got != "a\tb\n\\x1b" {
		t.Errorf("safe gave %q", got)
	}
}

func TestGrouped(t *testing.T) {
	for n, want := range map[int64]string{0: "0", 999: "999", 1000: "1,000", -123456: "-123,456", 1234567: "1,234,567"} {
		if got := grouped(n); got != want {
			t.Errorf("grouped(%d) = %s", n, got)
		}
	}
}

func TestBarKeepsItsWidth(t *testing.T) {
	for stage, want := range map[*pb.StageProgress]string{
		{Total: 8, Done: 4, Running: 2}: "##> ",
		{}:                              "    ",
		{Total: 1, Done: math.MaxInt64, Running: 9}: "####",
		{Total: -1, Done: -5, Running: -5}:          "    ",
	} {
		if got := bar(stage, 4); got != want {
			t.Errorf("%v: %q, want %q", stage, got, want)
		}
	}
}

func TestMessagesGoAboveTheLiveLines(t *testing.T) {
	var screen strings.Builder
	c := &console{w: &screen, size: func() (int, int) { return 80, 3 }}
	c.show([]string{"scrolled off", "one", "two"})
	c.note("message")
	c.settle([]string{"end"})
	got := strings.NewReplacer("\x1b[?7l", "", "\x1b[?7h", "", "\r\x1b[2A\x1b[J", "<erase 2>").Replace(screen.String())
	if want := "one\ntwo\n<erase 2>message\none\ntwo\n<erase 2>end\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary, or an example of itself", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot(&invocation{stdout: io.Discard}))
}
