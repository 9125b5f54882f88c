package rm

import (
	"net/http"
	"testing"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

func (c *cluster) removeUser(name string) error {
	return errorOf(c.admin.RemoveUser(c.t.Context(), &pb.RemoveUserRequest{Name: name}))
}

func TestNothingOfARemovedUserPassesToTheNext(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, "endpoints: {lake: {kind: s3, url: 'https://s3.invalid'}}"), t.Context()
	storageOf := func(p *party) v1.StorageServiceClient { return v1.NewStorageServiceClient(p.manager, rpc.ManagerURL) }
	ana, anabel := c.user("ana", "data"), c.user("anabel")
	session, second := c.browserOf(ana), must(ana.newToken("", "second", 0)).Secret
	account := must(ana.self()).Account
	for _, user := range []*party{ana, anabel} {
		must(user.PushBundle(ctx, &pb.PushBundleRequest{Name: "job", Digest: must(user.upload("of " + user.token))}))
	}
	credential := &pb.StorageCredential{KeyId: "key", Secret: "hush"}
	must(storageOf(ana).SetCredential(ctx, &pb.SetCredentialRequest{Endpoint: "lake", Credential: credential}))
	must(c.admin.EditDataAccess(ctx, &pb.EditDataAccessRequest{
		Subject: &pb.EditDataAccessRequest_User{User: "ana"}, Read: &pb.ListEdit{Add: []string{"/data/ana"}},
	}))
	own := must(ana.submit())
	shared := must(anabel.submit(func(s *pb.Submission) { s.ViewAcl, s.ModifyAcl = []string{"ana"}, []string{"ana"} }))
	onlyAna := &pb.ListEdit{Add: []string{"ana"}}
	must(c.admin.EditQueueACL(ctx, &pb.EditQueueACLRequest{Queue: "default", Submit: onlyAna, Administer: onlyAna}))

	check(t, c.removeUser("ana"))
	refused(t, c.removeUser("ana"), connect.CodeNotFound, "no user")
	next := c.user("ana")
	session.get("/ui/").is(http.StatusUnauthorized, "session has ended")
	for range 2 { // before and after a restart
		c.as(ana.token).isShutOut()
		c.as(second).isShutOut()
		next = c.as(next.token)
		me := must(next.Whoami(ctx, &pb.WhoamiRequest{}))
		hasRights := len(me.User.Groups)+len(me.User.Data.GetRead())+len(me.Queues) > 0
		if hasRights || me.StoredBytes != 0 || me.User.Account == account {
			t.Errorf("the next ana is %v, and the first had the account %s", me, account)
		}
		refused(t, errorOf(next.download(digestOf("of "+ana.token))), connect.CodeNotFound, "")
		refused(t, errorOf(next.GetBundle(ctx, &pb.GetBundleRequest{Reference: "job"})), connect.CodeNotFound, "")
		if must(storageOf(next).ListEndpoints(ctx, &pb.ListEndpointsRequest{})).Endpoints[0].HasCredential {
			t.Error("the next ana has a storage credential")
		}
		if listed := must(next.ListApplications(ctx, &pb.ListApplicationsRequest{})).Reports; len(listed) > 0 {
			t.Errorf("the next ana sees %v", listed)
		}
		refused(t, next.kill(shared), connect.CodeNotFound, "")
		refused(t, errorOf(next.ListTasks(ctx, &pb.ListTasksRequest{ApplicationId: own})), connect.CodeNotFound, "")
		if state := c.admin.report(own).State; state != pb.ApplicationState_APPLICATION_STATE_KILLED {
			t.Errorf("the removed user's application is %v", state)
		}
		must(c.as(anabel.token).GetBundle(ctx, &pb.GetBundleRequest{Reference: "job"}))
		c.restart()
	}

	must(c.admin.EditQueueACL(ctx, &pb.EditQueueACLRequest{Queue: "default", Submit: onlyAna}))
	next = c.as(next.token)
	check(t, next.kill(must(next.submit())))
}

func TestANameStaysTakenWhileItsContainersRun(t *testing.T) {
	withFakeClock(t, "timeouts: {node: 10m, master: 10m}", func(t *testing.T, c *cluster) {
		n, ana := c.node("node"), c.user("ana")
		must(ana.submit())
		m := c.nextMaster(n)
		refused(t, c.removeUser("ana"), connect.CodeFailedPrecondition, "still stopping")
		ana.isShutOut()
		refused(t, errorOf(c.admin.AddUser(t.Context(), &pb.AddUserRequest{Name: "ana"})), connect.CodeAlreadyExists, "")
		n.says(m.container, pb.ContainerState_CONTAINER_STATE_ENDED, pb.ExitReason_EXIT_REASON_KILLED)
		check(t, c.removeUser("ana"))
	})
}

func TestAUserWhomTheConfigFileNamesIsNotRemoved(t *testing.T) {
	t.Parallel()
	c := newCluster(t, `
users: {ana: {account: root}}
endpoints: {lake: {kind: s3, url: 'https://s3.invalid', aws_profiles: [{profile: etl, users: [ben]}]}}
scheduler: {queues: [{name: default, acl: {administer: [cy]}}, {name: teams, parent: true, template: {acl: {submit: [di]}}}]}`)
	for name, place := range map[string]string{
		"ana": "users.ana", "ben": "endpoint lake", "cy": "queue root.default", "di": "queue root.teams",
	} {
		user := c.user(name)
		refused(t, c.removeUser(name), connect.CodeFailedPrecondition, place)
		must(user.self())
	}
	refused(t, c.removeUser("admin"), connect.CodeFailedPrecondition, "yourself")
}
