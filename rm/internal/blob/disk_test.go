package blob

import (
	"testing"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func TestAFullDiskRefusesItsHeaviestUserFirst(t *testing.T) {
	const gib, mib = resource.GiB, resource.MiB
	stored := map[string]resource.Bytes{"heavy": 90 * gib, "light": gib}
	for _, c := range []struct {
		user         string
		free, upload resource.Bytes
		admitted     bool
	}{
		{"heavy", 3 * gib, 2 * gib, true},
		{"heavy", gib, mib, false},
		{"light", gib, 400 * mib, true},
		{"light", gib, 600 * mib, false},
		{"new", 100 * mib, 10 * mib, true},
		{"new", mib, 10 * mib, false},
	} {
		if got := (Disk{Size: 100 * gib, Free: c.free}).Admits(c.user, c.upload, stored); got != c.admitted {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
