package rm

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/authority"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// testdata/format1 is one stopped cluster, as a backup and as a zip of its folder. Beside
// "data", that holds its authority and the tokens of its user ana and of an unjoined node.
// Her first application succeeded on n1, which has left; the second one's master runs on n2.
const storedSettings = `scheduler: {queues: [{name: default}, {name: closed}]}
timeouts: {node: 1h, unused_blob: 876000h}
history: {max_age: 876000h}`

func TestADataFolderOfFormat1Opens(t *testing.T) {
	t.Parallel()
	c, old := storedCluster(t)
	check(t, os.CopyFS(filepath.Join(c.dir, "data"), must(fs.Sub(old, "data"))))
	c.checkStoredHistory(c.checkStored(old))
}

// Format 1 has the same names below blob_dir in a bucket as in a folder.
func TestABucketOfFormat1Opens(t *testing.T) {
	t.Parallel()
	c, old := storedCluster(t)
	check(t, os.CopyFS(filepath.Join(c.dir, "data"), must(fs.Sub(old, "data"))))
	check(t, os.RemoveAll(filepath.Join(c.dir, "data", "blobs")))

	bucket := &s3test.Server{}
	files := s3.New(t.Context(), s3.Server{URL: &url.URL{}, Transport: storagetest.Direct(bucket)})
	blobDir := must(fs.Sub(old, "data/blobs"))
	check(t, fs.WalkDir(blobDir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return storage.WriteFile(files, "s3://cluster/bobbin/"+name, must(fs.ReadFile(blobDir, name)))
	}))
	server := httptest.NewServer(bucket)
	t.Cleanup(server.Close)
	check(t,
		os.WriteFile(filepath.Join(c.dir, "key.yaml"), []byte("{access_key_id: id, secret_access_key: secret}"), 0o600))
	c.configure(storedSettings + fmt.Sprintf(`
endpoints: {own: {kind: s3, url: %q, buckets: [cluster]}}
blob_dir: s3://cluster/bobbin
blob_key: key.yaml`, server.URL))
	c.checkStoredHistory(c.checkStored(old))
}

func (c *cluster) checkStoredHistory(ana *party, ended *pb.ApplicationReport) {
	t := c.t
	var got []string
	for _, a := range ana.tasks(ended.Id).Attempts {
		got = append(got,
			fmt.Sprint(a.Stage, " ", a.Task, " ", a.Outcome, " ", a.Input, " ", a.Ended.AsTime().Sub(a.Started.AsTime())))
	}
	for _, stream := range []pb.LogStream{pb.LogStream_LOG_STREAM_STDOUT, pb.LogStream_LOG_STREAM_STDERR} {
		at := &pb.LogRange{ContainerId: ended.Containers[0].Id, Stream: stream}
		got = append(got, string(must(ana.ReadLog(t.Context(), &pb.ReadLogRequest{Range: at})).Page.Data))
	}
	for _, e := range must(c.admin.ReadAudit(t.Context(), &pb.ReadAuditRequest{})).Entries {
		if e.Action == "PushBundle" {
			got = append(got, fmt.Sprint(e.Caller, " pushed in ", e.Time.AsTime().Year()))
		}
	}
	want := []string{
		"map 0 TASK_OUTCOME_SUCCEEDED /data/logs/2026/part-00000 bytes 0 to 67108864 5m0s",
		"map 1 TASK_OUTCOME_SUCCEEDED /data/logs/2026/part-00001 bytes 0 to 67108864 5m1s",
		"result\n", "warning\n", "ana pushed in 2026",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestABackupOfFormat1IsRestored(t *testing.T) {
	t.Parallel()
	c, old := storedCluster(t)
	check(t, Restore(t.Context(), must(Load(c.file())), "testdata/format1/backup.zip"))
	c.checkStored(old)
}

// storedCluster returns a stopped cluster without data, and the old one's folder.
// It has an authority of its own, since the old one will expire.
func storedCluster(t *testing.T) (*cluster, fs.FS) {
	c := newCluster(t, storedSettings)
	check(t, c.server.Close())
	check(t, os.RemoveAll(filepath.Join(c.dir, "data")))
	old := must(zip.OpenReader("testdata/format1/folder.zip"))
	t.Cleanup(func() { old.Close() })
	return c, old
}

// checkStored starts the cluster, and returns ana and her ended application.
func (c *cluster) checkStored(old fs.FS) (*party, *pb.ApplicationReport) {
	t, ctx := c.t, c.t.Context()
	c.checkPerishable(old)
	c.start()
	ana := c.as(string(must(fs.ReadFile(old, "ana.token"))))
	var got []string
	note := func(words ...any) { got = append(got, strings.TrimSpace(fmt.Sprintln(words...))) }

	me := must(ana.Whoami(ctx, &pb.WhoamiRequest{}))
	note(me.User.Name, me.User.Groups, me.User.Account, me.User.Data.GetRead(), me.StoredBytes)
	bundle := must(ana.GetBundle(ctx, &pb.GetBundleRequest{Reference: "job"})).Bundle
	note(bundle.Version, bundle.Groups, must(ana.download(bundle.Digest)))
	note(must(c.admin.EditQueueACL(ctx, &pb.EditQueueACLRequest{Queue: "closed"})).Submit)
	for _, q := range must(ana.ListQueues(ctx, &pb.ListQueuesRequest{})).Queues {
		note(q.Name, q.State)
	}
	note(must(c.admin.EditNodeLists(ctx, &pb.EditNodeListsRequest{})).Exclude)
	for _, n := range must(ana.ListNodes(ctx, &pb.ListNodesRequest{})).Nodes {
		note(n.Name, n.State, n.Capacity.GetMillicores())
	}
	apps := must(ana.ListApplications(ctx, &pb.ListApplicationsRequest{})).Reports
	if len(apps) != 2 {
		t.Fatalf("the applications are %v", apps)
	}
	live, ended := ana.report(apps[0].Id), ana.report(apps[1].Id)
	note(ended.Name, ended.Queue, ended.State, ended.FinalStatus, ended.Containers[0].Node,
		ended.Containers[0].Usage.GetCpuSeconds())

	// The master is taken over, and finds its checkpoint.
	id := strings.Replace(live.Id, "application", "container", 1) + "_01_000001"
	n := c.node("n2", &pb.ContainerStatus{
		Id: id, State: running, Role: pb.ContainerRole_CONTAINER_ROLE_MASTER, Resource: small,
	})
	m := &master{party: c.as(must(n.RenewTokens(ctx, &pb.RenewTokensRequest{ContainerIds: []string{id}})).Tokens[id])}
	again := must(m.RegisterMaster(ctx, &pb.RegisterMasterRequest{}))
	note(live.Name, again.Attempt, again.Programs["self"].GetBuiltin().GetName(), m.saved())
	sameCluster := live.Id[:strings.LastIndexByte(live.Id, '_')]
	if next := must(ana.submit()); next == live.Id || next == ended.Id || !strings.HasPrefix(next, sameCluster) {
		t.Errorf("%s follows %s", next, live.Id)
	}

	want := []string{
		"ana [lab] 1234:1234 [/data] 65536", "1 [lab] a bundle", "[@lab]",
		"root QUEUE_STATE_RUNNING", "root.closed QUEUE_STATE_STOPPED", "root.default QUEUE_STATE_RUNNING",
		"[n9]", "n1 NODE_STATE_SHUTDOWN 4000", "n2 NODE_STATE_RUNNING 4000",
		"first root.default APPLICATION_STATE_FINISHED FINAL_STATUS_SUCCEEDED n1 3", "second 1 master [round=7]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	return ana, ended
}

// checkPerishable reads what a running ResourceManager would drop for its age, or for its other authority.
func (c *cluster) checkPerishable(old fs.FS) {
	t := c.t
	file := must(state.OpenFile(filepath.Join(c.dir, "data", "state.db"), false))
	defer file.Close()
	r := must(registry.Open(file))
	var got []string
	for key, row := range must(state.Load[pb.UsageByAccount](file, state.UsagePrefix)) {
		got = append(got,
			fmt.Sprint(state.DayOfUsage(state.UsagePrefix+key), " ", row.User, " ", row.Consumed.GetCpuSeconds()))
	}
	ring := must(auth.ParseKeyring(must(fs.ReadFile(old, "authority.pem"))))
	sealer := must(authority.NewSealer(must(ring.SealingKeys())...))
	var credential pb.StorageCredential
	check(t, proto.Unmarshal(must(sealer.Open(r.Credential("ana", "lake"), []byte("ana/lake"))), &credential))
	got = append(got, credential.KeyId, r.Joiner(string(must(fs.ReadFile(old, "join.token"))), noon),
		must(r.Keys(noon, time.Hour)).Current.ID)
	if diff := cmp.Diff([]string{"2026-12-25 ana 3", "example", "n3", "0dff625e0cafff9b"}, got); diff != "" {
		t.Error(diff)
	}
}
