package opscmd

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/sandbox"
)

func TestDoctorGivesEachRemedyOnce(t *testing.T) {
	var out strings.Builder
	err := printChecks(&out, sandbox.Monitor, []sandbox.Check{
		{Layer: sandbox.LayerMemory, Detail: "not delegated", Advice: "delegate it"},
		{Layer: sandbox.LayerCPU, Detail: "not delegated", Advice: "delegate it"},
		{Layer: sandbox.LayerSeccomp, Available: true, Detail: "a filter"},
	})
	want := `Isolation: monitor (memory and pids are polled, and CPU is not capped)

LAYER    AVAILABLE  DETAIL
memory   no         not delegated
cpu      no         not delegated
seccomp  yes        a filter

To get memory, cpu: delegate it.
`
	if err != nil || out.String() != want {
		t.Errorf("%v:\n%s", err, out.String())
	}
}
