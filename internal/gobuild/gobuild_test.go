package gobuild

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/gobuild/reloop"
)

func TestRewritingCanBeSwitchedOff(t *testing.T) {
	build := func(setting string) ([]byte, error) {
		t.Setenv(reloopVariable, setting)
		return Build(t.Context(), "testdata/empty", true)
	}
	rewritten, err := build("")
	if err != nil {
		t.Fatal(err)
	}
	original, err := build("off")
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Equal(original, rewritten) || !bytes.Equal(reloop.Module(original), rewritten) {
		t.Error("the default must be the rewritten form of what `off` builds")
	}
	if _, err := build("of"); !strings.Contains(fmt.Sprint(err), `BOBBIN_RELOOP is "of"`) {
		t.Errorf("a misspelt setting: %v", err)
	}
}
