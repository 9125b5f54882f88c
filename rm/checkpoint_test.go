package rm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

func (m *master) save(key, value string) error {
	return errorOf(m.SaveCheckpoint(m.t.Context(), &pb.SaveCheckpointRequest{
		Entries: []*pb.CheckpointEntry{{Key: key, Value: []byte(value)}},
	}))
}

func (m *master) saved() (entries []string) {
	for page, after := (&pb.LoadCheckpointResponse{More: true}), ""; page.More; {
		page = must(m.LoadCheckpoint(m.t.Context(), &pb.LoadCheckpointRequest{After: after}))
		for _, entry := range page.Entries {
			entries, after = append(entries, fmt.Sprintf("%s=%.8s", entry.Key, entry.Value)), entry.Key
		}
	}
	return entries
}

func TestCheckpointOutlivesMastersAndManagersButNotItsApplication(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	id, n := must(c.admin.submit()), c.node("n1")
	first := c.nextMaster(n)
	for _, entry := range [][2]string{{"a/1", "old"}, {"b", "kept"}, {"c", "dropped"}, {"a/1", "new"}, {"c", ""}} {
		check(t, first.save(entry[0], entry[1]))
	}
	must(c.admin.submit())
	stranger := c.nextMaster(n)
	if got := stranger.saved(); got != nil {
		t.Errorf("another application sees %q", got)
	}
	n.says(first.container, over, pb.ExitReason_EXIT_REASON_FAILED)
	second := c.nextMaster(n)
	refused(t, first.save("b", "late"), connect.CodePermissionDenied, "is over")

	check(t, c.server.Close())
	config := strings.Replace(string(must(os.ReadFile(c.file()))), "127.0.0.1:0",
		strings.TrimPrefix(c.addresses[0], "https://"), 1)
	check(t, os.WriteFile(c.file(), []byte(config), 0o600))
	c.start()
	n.member.Manager.Close() // its connections
	second.party = c.as(second.token)
	check(t, n.register(&pb.NodeStatus{Containers: []*pb.ContainerStatus{
		{Id: second.container, State: running, Role: pb.ContainerRole_CONTAINER_ROLE_MASTER, Resource: small},
	}}))
	if got, want := second.saved(), []string{"a/1=new", "b=kept"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	check(t, c.admin.kill(id))
	n.says(second.container, over, pb.ExitReason_EXIT_REASON_KILLED)
	check(t, c.server.Close())
	file := must(state.OpenFile(filepath.Join(c.dir, "data", "state.db"), false))
	defer file.Close()
	if left := must(state.Load[state.Checkpoint](file, state.CheckpointPrefix)); len(left) > 0 {
		t.Errorf("the store still holds %v", left)
	}
}

func TestCheckpointLimits(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	must(c.admin.submit())
	m, large := c.nextMaster(c.node("n1")), strings.Repeat("x", 256<<10)
	refused(t, m.save("a b", "v"), connect.CodeInvalidArgument, "ASCII letters")
	refused(t, m.save("", "v"), connect.CodeInvalidArgument, "ASCII letters")
	refused(t, m.save("k", large+"x"), connect.CodeInvalidArgument, "over 256 KiB")
	for i := range 64 {
		check(t, m.save(fmt.Sprint(i), large))
	}
	refused(t, m.save("more", "x"), connect.CodeFailedPrecondition, "16 MiB")
	check(t, m.save("0", "smaller"))
	check(t, m.save("more", "x"))
	if got := m.saved(); len(got) != 65 {
		t.Errorf("got %q", got)
	}
}
