//go:build slow

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage/awsprofile/awstest"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// TestJobsOnAStrictBucket uses a bucket that has every rule at once, and admits only the role etl.
func TestJobsOnAStrictBucket(t *testing.T) {
	mock, text := &s3test.Server{}, Text(1, 50_000)
	files := s3.New(t.Context(), s3.Server{URL: &url.URL{}, Transport: storagetest.Direct(mock)})
	storagetest.Put(t, files, "s3://bucket", map[string]string{"in/text": text})
	strict := s3test.Bucket{Server: mock, ObjectLock: true, RequesterPays: true, EmptyPages: true, Encryption: "AES256"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch signature := r.Header.Get("Authorization"); {
		case strings.Contains(signature, "Credential=etl-"):
			strict.ServeHTTP(w, r)
		case strings.Contains(signature, "Credential=old/"):
			s3test.Fault(w, http.StatusBadRequest, "ExpiredToken")
		default:
			s3test.Fault(w, http.StatusForbidden, "AccessDenied")
		}
	}))
	t.Cleanup(server.Close)
	aws := awstest.Start(t)
	aws.Configure(t, `
[profile old]
aws_access_key_id = old
aws_secret_access_key = hush
[profile etl]
role_arn = arn:aws:iam::123456789012:role/etl
source_profile = old
`)
	count := func(t *testing.T, sh *Shell, dir string) {
		t.Helper()
		sh.Must("run", Bundle(t, WordCount), "--input", "s3://bucket/in", "--output", dir+"/out")
		checkRemoteCount(t, sh, files, dir, text)
	}

	t.Run("embedded", func(t *testing.T) {
		sh := NewShell(t).With(aws.Env()...).With("AWS_ENDPOINT_URL_S3=" + server.URL)
		refused(t, sh, "s3://bucket/in", "s3://bucket/out", "access is denied without credentials")
		refused(t, sh.With("AWS_PROFILE=old"), "s3://bucket/in", "s3://bucket/out", "the session token has expired")
		sh = sh.With("AWS_PROFILE=etl")
		refused(t, sh, "s3://bucket/in", "s3://bucket/out", "BOBBIN_S3_REQUESTER_PAYS")
		sh = sh.With("BOBBIN_S3_REQUESTER_PAYS=true")
		refused(t, sh, "s3://bucket/in", "s3://bucket/out", "BOBBIN_S3_ENCRYPTION")
		count(t, sh.With("BOBBIN_S3_ENCRYPTION=AES256"), "s3://bucket/embedded")
	})

	t.Run("tenants", func(t *testing.T) {
		cluster := NewShell(t).With(aws.Env()...).InitCluster(1)
		cluster.Manager.Append(fmt.Sprintf(`endpoints:
  lake: {kind: s3, url: %q, encryption: AES256, requester_pays: true, aws_profiles: [{profile: etl, users: [ana]}]}
`, server.URL))
		cluster.Start()
		ana, ben := cluster.AddUser("ana"), cluster.AddUser("ben")
		if listed := ana.Must("storage", "list"); !strings.Contains(listed, "AWS profile etl") {
			t.Errorf("ana is shown:\n%s", listed)
		}
		count(t, ana, "s3://bucket/ana")
		refused(t, ben, "s3://bucket/in", "s3://bucket/ben/out", "bobbin storage login lake")
		if login := ben.Run("storage", "login", "lake", "--profile", "default"); !strings.Contains(login.Stderr, "has no credentials") {
			t.Errorf("got %+v", login)
		}
		if login := ben.Run("storage", "login", "lake", "--profile", "etl"); !strings.Contains(login.Stderr, "The key expires at") {
			t.Errorf("got %+v", login)
		}
		count(t, ben, "s3://bucket/ben")
	})

	if n := aws.Metadata.Load(); n != 0 {
		t.Errorf("the metadata service was asked %d times", n)
	}
}
