package rm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

func (p *party) secrets() v1.SecretServiceClient {
	return v1.NewSecretServiceClient(p.manager, rpc.ManagerURL)
}

func (p *party) setSecret(name, value string) error {
	return errorOf(p.secrets().SetSecret(p.t.Context(), &pb.SetSecretRequest{Name: name, Value: []byte(value)}))
}

func (p *party) secretNames() (names []string) {
	for _, s := range must(p.secrets().ListSecrets(p.t.Context(), &pb.ListSecretsRequest{})).Secrets {
		names = append(names, s.Name)
	}
	return names
}

func withSecret(use string) func(*pb.Submission) {
	return func(s *pb.Submission) { s.Secrets = append(s.Secrets, must(protocol.ParseSecretUse(use))) }
}

func (n *node) secretsOf(container string) (map[string][]byte, error) {
	response, err := n.GetSecrets(n.t.Context(), &pb.GetSecretsRequest{ContainerId: container})
	return response.GetValues(), err
}

func TestASecretGoesOnlyToTheNodeOfAContainerThatWasGivenIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	ana, ben, n := c.user("ana"), c.user("ben"), c.node("n1")
	check(t, ana.setSecret("db", "hunter2"))
	check(t, ana.setSecret("unnamed", "hunter3"))
	if names := ben.secretNames(); names != nil {
		t.Errorf("ben sees %v", names)
	}
	refused(t, errorOf(ben.submit(withSecret("db"))), connect.CodeFailedPrecondition, "bobbin secret set db")

	id := must(ana.submit(withSecret("db")))
	m := c.nextMaster(n)
	if values := must(n.secretsOf(m.container)); len(values) != 1 || string(values["db"]) != "hunter2" {
		t.Errorf("the node got %q", values)
	}
	refused(t, errorOf(c.node("n2").secretsOf(m.container)), connect.CodeNotFound, "no container on node n2")

	must(ana.secrets().RemoveSecret(t.Context(), &pb.RemoveSecretRequest{Name: "db"}))
	refused(t, errorOf(n.secretsOf(m.container)), connect.CodeFailedPrecondition, "has no secret db")
	check(t, ana.setSecret("db", "hunter4"))
	check(t, ana.kill(id))
	refused(t, errorOf(n.secretsOf(m.container)), connect.CodeUnavailable, "not known to be live")

	audit := fmt.Sprint(must(c.admin.ReadAudit(t.Context(), &pb.ReadAuditRequest{})))
	if strings.Contains(audit, "hunter") || !strings.Contains(audit, "SetSecret") || !strings.Contains(audit, "RemoveSecret") {
		t.Errorf("the audit log has %s", audit)
	}
}

func TestAMastersWordsLoseItsSecrets(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	check(t, c.admin.setSecret("db", "hunter2"))
	id, n := must(c.admin.submit(withSecret("db"))), c.node("n1")
	m := c.nextMaster(n)
	must(m.allocate(&pb.AllocateRequest{
		Progress:    &pb.Progress{Status: "trying hunter2", Counters: []*pb.Counter{{Group: "logins", Name: "hunter2"}}},
		TrackingUrl: new("https://example.org/?key=hunter2"),
	}))
	must(m.FinishApplication(t.Context(),
		&pb.FinishApplicationRequest{Status: pb.FinalStatus_FINAL_STATUS_FAILED, Diagnostics: "hunter2 was refused"}))
	n.says(m.container, pb.ContainerState_CONTAINER_STATE_ENDED, pb.ExitReason_EXIT_REASON_COMPLETED)
	if report := fmt.Sprint(c.admin.report(id)); strings.Contains(report, "hunter2") || strings.Count(report, "[secret]") < 4 {
		t.Errorf("got %s", report)
	}
}

func TestSecretsHaveLimits(t *testing.T) {
	t.Parallel()
	ana := newCluster(t, "").user("ana")
	refused(t, ana.setSecret("db", " 1 \n"), connect.CodeInvalidArgument, "from 4 bytes")
	refused(t, ana.setSecret("db", strings.Repeat("x", int(protocol.MaxSecret)+1)), connect.CodeInvalidArgument, "64KiB")
	refused(t, ana.setSecret("../ben/db", "hunter2"), connect.CodeInvalidArgument, "name must be")
	check(t, ana.setSecret("db", "bin\x00ary"))
	refused(t, errorOf(ana.submit(withSecret("db"))), connect.CodeFailedPrecondition, "--secret db:file")
	refused(t, errorOf(ana.submit(withSecret("db:file"), withSecret("db:file"))), connect.CodeInvalidArgument, "twice")
	for i := range 199 {
		check(t, ana.setSecret(fmt.Sprint("s", i), "hunter2"))
	}
	refused(t, ana.setSecret("more", "hunter2"), connect.CodeInvalidArgument, "may have 200")
	check(t, ana.setSecret("db", "replaced"))
}

func TestSecretsOutliveARestartAndGoWithTheirUser(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	c.durable = true // Otherwise the key that encrypts secrets ends with the process.
	c.restart()
	ana := c.user("ana")
	check(t, ana.setSecret("db", "hunter2"))
	c.restart()
	must(c.as(ana.token).submit(withSecret("db")))
	must(c.admin.RemoveUser(t.Context(), &pb.RemoveUserRequest{Name: "ana"}))
	if names := c.user("ana").secretNames(); names != nil {
		t.Errorf("the next ana has %v", names)
	}
}

func TestASecretOutlivesRotationsOfTheAuthority(t *testing.T) {
	withFakeClock(t, "", func(t *testing.T, c *cluster) {
		c.durable = true
		c.restart()
		var uses []func(*pb.Submission)
		setAndUseAll := func() {
			name := fmt.Sprint("s", len(uses))
			check(t, c.admin.setSecret(name, "value of "+name))
			uses = append(uses, withSecret(name))
			c.restart()
			must(c.admin.submit(uses...)) // A submission is refused unless each of its secrets can be decrypted.
		}
		setAndUseAll()
		var newest *auth.Authority
		for range 2 {
			newest = c.changeKeyring((*auth.Keyring).Rotate).Newest()
			c.awaitRotation(newest)
			setAndUseAll()
			c.changeKeyring((*auth.Keyring).Retire)
			time.Sleep(2 * time.Second)
			setAndUseAll()
		}
		const rotation = "RotateAuthority SwitchAuthority RetireAuthority"
		if got := c.admin.auditedActions("the authority's file"); got != rotation+" "+rotation {
			t.Errorf("the audit log has %q", got)
		}

		c.authority = newest
		n := c.node("n1")
		if values := must(n.secretsOf(c.nextMaster(n).container)); string(values["s0"]) != "value of s0" {
			t.Errorf("the node got %q", values)
		}
	})
}
