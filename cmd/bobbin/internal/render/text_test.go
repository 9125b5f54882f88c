package render

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/human"
)

func TestTextCannotDriveATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"plain é 語 \ufffd":   "plain é 語 \ufffd",
		"\x1b[2J\r\a":        `\x1b[2J\r\a`,
		"\u009b1m \u202eabc": `\u009b1m \u202eabc`,
		"\xff\x9b":           `\xff\x9b`,
		"a\tb\n":             `a\tb\n`,
	} {
		if got := OneLine(text); got != want {
			t.Errorf("oneLine(%q) = %q, want %q", text, got, want)
		}
	}
	if got := Safe("a\tb\n\x1b"); got != "a\tb\n\\x1b" {
		t.Errorf("safe gave %q", got)
	}
}

func TestGrouped(t *testing.T) {
	for n, want := range map[int64]string{0: "0", 999: "999", 1000: "1,000", -123456: "-123,456", 1234567: "1,234,567"} {
		if got := human.Grouped(n); got != want {
			t.Errorf("grouped(%d) = %s", n, got)
		}
	}
}

func TestMessagesGoAboveTheLiveLines(t *testing.T) {
	var screen strings.Builder
	c := &Console{w: &screen, Size: func() (int, int) { return 80, 3 }}
	c.Show([]string{"scrolled off", "one", "two"})
	c.Note("message")
	c.Settle([]string{"end"})
	got := strings.NewReplacer("\x1b[?7l", "", "\x1b[?7h", "", "\r\x1b[2A\x1b[J", "<erase 2>").Replace(screen.String())
	if want := "one\ntwo\n<erase 2>message\none\ntwo\n<erase 2>end\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
