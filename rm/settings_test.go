package rm

import (
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/bobbin-run/bobbin/internal/config"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestStoredSettingsMeanWhatTheFileMeant(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", `
users: {ana: {account: "1001:1001", data: {read: ["/a: b", /c]}}, "007": {}}
endpoints: {lake: {kind: s3, url: "https://s3.example.org", aws_profiles: [{profile: etl, users: ["*", "@data"]}]}}
scheduler:
  preemption: false
  locality_wait: 0s
  preemption_grace: 1.5s
  placement: [{queue: "teams.{user}", create: true}]
  queues:
    - {name: closed, acl: {submit: []}, labels: [], max_apps: 0, preemptable: false}
    - {name: teams, parent: true, template: {weight: 0.5, max: {memory: 1234567B, cpu: 0.25, resources: {gpu: 0}}}}`,
	} {
		var c Config
		text = "listen: :1\ndata_dir: d\nauthority: a\nadmin: {token_hash: " + digestOf("secret") + "}" + text
		check(t, config.Decode("rm.yaml", []byte(text), &c))
		c = c.withDefaults()
		want := must(c.settings())
		got := must(configFile{}.Parse(want.Blocks))
		if len(want.Endpoints)+len(got.Endpoints) == 0 {
			got.Endpoints = want.Endpoints
		}
		if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestALoneResourceManagerAppliesItsFileAtARestart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "scheduler: {queues: [{name: a}]}")
	difference := func() string { return must(c.admin.GetConfig(t.Context(), &pb.GetConfigRequest{})).Difference }
	c.configure("# The same, in other words.\nscheduler:\n  queues:\n    - name: a")
	if got := difference(); got != "" {
		t.Errorf("a change of layout is reported: %s", got)
	}
	c.configure("scheduler: {queues: [{name: a}, {name: b}]}")
	metrics := must(c.admin.fetch("GET", "/metrics", nil))
	if got := difference(); !strings.Contains(got, "differs in scheduler") || !strings.Contains(metrics, "config_differs 1") {
		t.Errorf("an edit is reported as %q, or the metric misses it", got)
	}
	c.restart()
	must(c.admin.submit(inQueue("b")))
	if got := difference(); got != "" {
		t.Errorf("after a restart: %s", got)
	}
}

func TestAReloadSaysWhatOverridesTheFile(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, "scheduler: {queues: [{name: etl}]}\nusers: {ana: {data: {read: [/old]}}}"), t.Context()
	ana := c.user("ana")
	must(c.admin.EditQueueACL(ctx, &pb.EditQueueACLRequest{Queue: "etl", Submit: &pb.ListEdit{Add: []string{"ana"}}}))
	must(c.admin.SetQueueState(ctx, &pb.SetQueueStateRequest{Queue: "etl", Stopped: true}))
	must(c.admin.UpdateUser(ctx, &pb.UpdateUserRequest{Name: "ana", Account: new("1001:1001")}))
	must(c.admin.EditDataAccess(ctx, &pb.EditDataAccessRequest{
		Subject: &pb.EditDataAccessRequest_User{User: "ana"}, Read: &pb.ListEdit{Add: []string{"/old", "/her-own"}},
	}))
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, o := range must(c.admin.ReloadQueues(ctx, &pb.ReloadQueuesRequest{})).Overrides {
			got = append(got, o.Description, o.Undo)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}

	c.configure("scheduler: {queues: [{name: etl, acl: {submit: [ben]}}]}\nusers: {ana: {account: '1002:1002'}}")
	expect(
		"the submit list of queue root.etl is [ana] by command, and [ben] in the file",
		"bobbin admin queue acl root.etl --restore",
		"the state of queue root.etl is stopped by command, and running in the file",
		"bobbin admin queue reset root.etl",
		"user ana has the account 1001:1001 by command, and 1002:1002 in the file",
		"bobbin admin user update ana --account ''",
		"user ana may still read /old, which a command granted too",
		"bobbin admin data revoke --user ana --read '/old'")

	must(c.admin.ResetQueue(ctx, &pb.ResetQueueRequest{Queue: "root.etl"}))
	must(c.admin.UpdateUser(ctx, &pb.UpdateUserRequest{Name: "ana", Account: new("")}))
	refused(t, errorOf(ana.submit(inQueue("etl"))), connect.CodePermissionDenied, "etl")
	must(c.user("ben").submit(inQueue("etl")))
	expect()
}
