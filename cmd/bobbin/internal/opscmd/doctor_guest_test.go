//go:build guest

package opscmd

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/bobbin-run/bobbin/sandbox"
)

func TestGuestDoctorFindsEveryLayer(t *testing.T) {
	out, err := exec.Command("bobbin", "doctor", "--json").Output()
	if err != nil {
		t.Fatal(err)
	}
	var report struct {
		Isolation string
		Layers    []sandbox.Check
	}
	if err := json.Unmarshal(out, &report); err != nil || report.Isolation != "cgroup" || len(report.Layers) == 0 {
		t.Fatalf("%v: %s", err, out)
	}
	for _, check := range report.Layers {
		if !check.Available {
			t.Errorf("%+v", check)
		}
	}
}
