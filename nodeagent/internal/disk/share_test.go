package disk

import (
	"testing"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func TestTheHeaviestUserPaysFirst(t *testing.T) {
	const mib, plenty = resource.MiB, 1 << 20
	task := func(user string, size, reserved resource.Bytes) Claim {
		return Claim{User: user, Use: Use{Size: size * mib}, Running: true, Reserved: reserved * mib}
	}
	kept := Claim{User: "bo", Use: Use{Size: 500 * mib}}
	stale := Claim{User: "bo", Running: true, Stale: true}
	tinyFiles := Claim{User: "bo", Use: Use{Size: mib, Files: 5000}, Running: true, Reserved: 10 * mib}
	for name, test := range map[string]struct {
		free   resource.Bytes
		inodes int64
		claims []Claim
		want   int
	}{
		"a lone user may fill all but min_free": {65, plenty, []Claim{task("ana", 900, 0)}, -1},
		"and no more":                           {63, plenty, []Claim{task("ana", 900, 0)}, 0},
		"a neighbour is left a cushion":         {150, plenty, []Claim{task("ana", 1, 0), task("bo", 800, 0)}, 1},
		"many small tasks add up": {
			0, plenty, []Claim{task("ana", 300, 0), task("bo", 150, 0), task("bo", 200, 0)}, 2,
		},
		"reserved room is kept free":         {400, plenty, []Claim{task("ana", 100, 500), task("bo", 50, 0)}, 1},
		"reserved room that is used":         {200, plenty, []Claim{task("ana", 500, 500), task("bo", 50, 0)}, -1},
		"a reservation never pays":           {0, plenty, []Claim{task("ana", 900, 900), task("bo", 50, 0)}, 1},
		"an idle reservation starves none":   {2000, plenty, []Claim{task("ana", 0, 9000), task("bo", 7000, 0)}, -1},
		"a hog that is slow to answer":       {0, plenty, []Claim{task("ana", 20, 0), stale}, -1},
		"a neighbour that is slow to answer": {0, plenty, []Claim{task("ana", 600, 0), stale}, 0},
		"kept files count":                   {0, plenty, []Claim{task("ana", 300, 0), task("bo", 1, 0), kept}, 2},
		"something else has filled it":       {0, 0, []Claim{task("ana", 1, 0)}, -1},
		"it is full with nobody on it":       {0, 0, nil, -1},
		"inodes run out":                     {900, 2000, []Claim{task("ana", 300, 0), tinyFiles}, 1},
		"a disk that does not count inodes":  {900, -1, []Claim{tinyFiles}, -1},
	} {
		pool := Pool{Free: test.free * mib, Inodes: test.inodes, Offered: 1000 * mib, MinFree: 64 * mib, Claims: test.claims}
		if got, why := pool.Victim(); got != test.want {
			t.Errorf("%s: claim %d pays (%s), want %d", name, got, why, test.want)
		}
	}
}
