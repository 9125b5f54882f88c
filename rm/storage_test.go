package rm

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile/awstest"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const etlProfile = `
[profile etl]
role_arn = arn:aws:iam::123456789012:role/etl
credential_source = Ec2InstanceMetadata
`

func TestAWSProfilesAreLentOnlyToThoseWhomTheOperatorNames(t *testing.T) {
	aws := awstest.Isolate(t)
	aws.Configure(t, etlProfile)
	const endpoints = "endpoints: {lake: {kind: s3, url: 'https://s3.invalid', aws_profiles: [%s]}}"
	c := newCluster(t, fmt.Sprintf(endpoints, ""))
	n := c.node("node")
	users := map[string]*party{"ana": c.user("ana", "data"), "ben": c.user("ben"), "eve": c.user("eve")}
	applications := map[string]string{}
	for name, user := range users {
		applications[name] = must(user.submit())
		c.nextMaster(n)
	}
	login := func(user string) (*pb.GetStorageLoginResponse, error) {
		return n.GetStorageLogin(t.Context(), &pb.GetStorageLoginRequest{
			ApplicationId: applications[user], Url: "s3://bucket",
		})
	}
	expect := func(keys map[string]string) {
		t.Helper()
		for user, want := range keys {
			if got, err := login(user); err != nil || got.Login.Credential.GetKeyId() != want {
				t.Errorf("%s: got %v and %v, want the key %q", user, got, err, want)
			}
		}
	}
	lend := func(profiles string) {
		c.configure(fmt.Sprintf(endpoints, profiles))
		must(c.admin.ReloadQueues(t.Context(), &pb.ReloadQueuesRequest{}))
	}

	expect(map[string]string{"ana": "", "ben": "", "eve": ""})
	if aws.Metadata.Load() != 0 {
		t.Error("the metadata service was asked, though nothing is lent")
	}

	lend(`{profile: etl, users: ["@data"]}, {profile: default, users: [ana, ben]}`)
	expect(map[string]string{"ana": "etl-1", "ben": "instance", "eve": ""})
	bens := v1.NewStorageServiceClient(users["ben"].manager, rpc.ManagerURL)
	if listed := must(bens.ListEndpoints(t.Context(), &pb.ListEndpointsRequest{})); listed.Endpoints[0].AwsProfile != "default" {
		t.Errorf("ben is shown %v", listed)
	}
	own := &pb.StorageCredential{KeyId: "own", Secret: "hush"}
	must(bens.SetCredential(t.Context(), &pb.SetCredentialRequest{Endpoint: "lake", Credential: own}))
	expect(map[string]string{"ana": "etl-1", "ben": "own"})

	lend(`{profile: etl, users: [eve]}`)
	expect(map[string]string{"ana": ""})
	aws.Refusal.Store(http.StatusServiceUnavailable)
	refused(t, errorOf(login("eve")), connect.CodeUnavailable, "AWS profile etl")
	aws.Refusal.Store(http.StatusForbidden)
	refused(t, errorOf(login("eve")), connect.CodeFailedPrecondition, "AWS profile etl")
}

func TestTheClustersOwnBucketTakesAProfileAndLendsNone(t *testing.T) {
	awstest.Isolate(t).Configure(t, etlProfile)
	mock := &s3test.Server{}
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=etl-1/") {
			s3test.Fault(w, http.StatusForbidden, "AccessDenied")
			return
		}
		mock.ServeHTTP(w, r)
	}))
	t.Cleanup(bucket.Close)
	key := filepath.Join(t.TempDir(), "key.yaml")
	check(t, os.WriteFile(key, []byte("aws_profile: etl"), 0o600))
	settings := fmt.Sprintf("blob_dir: s3://own/bobbin\nblob_key: %q\nendpoints:\n  lake:\n    kind: s3\n    url: %q\n",
		key, bucket.URL)
	c := newCluster(t, settings)
	check(t, errorOf(c.admin.upload("a bundle")))

	c.configure(settings + "    aws_profiles: [{profile: etl, users: [ana]}]")
	if _, err := Load(c.file()); err == nil || !strings.Contains(err.Error(), "an endpoint that lends none") {
		t.Errorf("got %v", err)
	}
}
