package health

import (
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func TestCheck(t *testing.T) {
	dir := t.TempDir()
	script := func(text string) *Checker { return &Checker{Script: []string{"sh", "-c", text}, Timeout: time.Minute} }
	hung := script("sleep 1000 & sleep 1000")
	hung.Timeout = 50 * time.Millisecond
	for name, test := range map[string]struct {
		*Checker
		want string
	}{
		"good disk":     {&Checker{Folders: []string{dir}, MinFree: 1, Timeout: time.Minute}, ""},
		"full disk":     {&Checker{Folders: []string{dir}, MinFree: resource.MaxBytes + 1, Timeout: time.Minute}, "is full"},
		"missing disk":  {&Checker{Folders: []string{dir + "/gone"}, Timeout: time.Minute}, "is failing"},
		"no verdict":    {script("echo no ERROR here; echo ERROR >&2; exit 1"), ""},
		"verdicts":      {script(`printf 'ok\r\nERROR one\r\nERROR \377two'`), "says: ERROR one; the health script says: ERROR \ufffdtwo"},
		"after a flood": {script("head -c 1000000 /dev/zero; echo; yes ERROR | head -n 10000"), "says: ERROR"},
		"hung":          {hung, "did not finish within 50ms"},
		"missing":       {&Checker{Script: []string{dir + "/none"}, Timeout: time.Minute}, "cannot be run"},
	} {
		if got := test.Check(t.Context(), true); !strings.Contains(got, test.want) || (got == "") != (test.want == "") || len(got) > 1000 {
			t.Errorf("%s: got %.200q, want %q", name, got, test.want)
		}
	}
}
