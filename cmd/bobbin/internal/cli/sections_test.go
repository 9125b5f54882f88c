package cli

import (
	"testing"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
)

func TestEachEntryHasTheNameOfItsCommand(t *testing.T) {
	for _, s := range sections(&command.Invocation{}) {
		for _, entry := range s.commands {
			if name := entry.New().Name(); name != entry.Name {
				t.Errorf("the entry %s builds %s", entry.Name, name)
			}
		}
	}
}
