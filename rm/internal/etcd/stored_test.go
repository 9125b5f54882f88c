//go:build etcd

package etcd

import (
	"testing"

	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/test/etcdtest"
)

func TestKeysOfFormat1AreRead(t *testing.T) {
	const generation = "0000000000000000002-0000000000000000001"
	endpoint := etcdtest.Start(t)
	client := candidate(t, endpoint).members.clients[0]
	for key, value := range map[string]string{
		"p/format":             "1",
		"p/records/join/small": "i\n\x02n1",
		"p/records/join/large": "c" + generation,

		"p/chunks/join/large/" + generation + "/000000": "\n\x02n",
		"p/chunks/join/large/" + generation + "/000001": "2",
	} {
		_, err := client.Put(t.Context(), key, value)
		check(t, err)
	}
	records, err := state.Load[state.JoinToken](win(t, endpoint), "join/")
	if err != nil || records["small"].GetNode() != "n1" || records["large"].GetNode() != "n2" {
		t.Errorf("got %v, %v", records, err)
	}
}
