package task

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func TestSharesFitTheContainer(t *testing.T) {
	for container := 64 * resource.MiB; container < 64*resource.GiB; container += container / 3 {
		for _, sortBuffer := range []resource.Bytes{0, 4 * resource.KiB, container / 2} {
			b := must(NewBudget(container, usualModule, sortBuffer))
			machineCode := (moduleFactor - moduleHeapFactor) * usualModule
			if b.Sort+b.Guest+b.Heap+machineCode > container || b.Guest < 4*b.Record || b.Record < resource.MiB {
				t.Errorf("%v is divided into %+v", container, b)
			}
		}
	}
}

func TestALargeModuleSaysHowMuchItNeeds(t *testing.T) {
	_, err := NewBudget(64*resource.MiB, 14*resource.MiB, 0)
	if err == nil || !strings.Contains(err.Error(), "at least 123MiB: raise --memory") {
		t.Errorf("got %v", err)
	}
	if _, err := NewBudget(123*resource.MiB, 14*resource.MiB, 0); err != nil {
		t.Error(err)
	}
}
