//go:build s3

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/test/peers"
)

func TestJobsOnS3(t *testing.T) {
	server, err := peers.StartSeaweedFS(t.Context(), t.TempDir(), "ana", "ben", "cluster")
	storagetest.Must(t, err)
	defer server.Stop()
	bucket := func(tenant string) s3.FS {
		transport, err := server.Transport(tenant)
		storagetest.Must(t, err)
		return s3.New(t.Context(), transport)
	}
	withKey := func(sh *Shell, tenant string) *Shell {
		return sh.With("AWS_ACCESS_KEY_ID="+server.Keys[tenant].KeyID, "AWS_SECRET_ACCESS_KEY="+server.Keys[tenant].Secret)
	}
	first, second := Text(1, 1<<20)+"\n", Text(2, 50_000)
	storagetest.Put(t, bucket("ana"), "s3://ana/in", map[string]string{
		"a b+c%.txt": first, "deeper/é?#.txt": second, "empty": "", "_SUCCESS": "passed over",
	})
	job := []string{"run", Bundle(t, WordCount), "--input", "s3://ana/in/", "--split-size", "300KiB", "--reducers", "2", "--output"}

	t.Run("embedded", func(t *testing.T) {
		sh := withKey(NewShell(t), "ana").With("AWS_ENDPOINT_URL=" + server.Endpoint.URL)
		sh.Must(append(job, "s3://ana/embedded +%/out")...)
		checkRemoteCount(t, sh, bucket("ana"), "s3://ana/embedded +%", first+second)
		refused(t, sh, "s3://ana/in", "s3://ana/embedded +%/out", "already exists")
		sh.Must("run", Bundle(t, WordCount), "--input", "s3://ana/in/*/*.txt", "--output", "s3://ana/embedded +%/out", "--overwrite")
		checkRemoteCount(t, NewShell(t), bucket("ana"), "s3://ana/embedded +%", second)
		refused(t, sh, "s3://ana/i", "s3://ana/failed/out", "the input s3://ana/i does not exist")
		faulty := []string{"run", Bundle(t, Faulty), "--input", sh.Write("text", "boom\n"), "--output", "s3://ana/failed/out", "--param"}
		if result := sh.Run(append(faulty, "fault=panic")...); result.Status != 1 {
			t.Errorf("%+v", result)
		}
		stuck := sh.Start(append(faulty, "fault=sleep")...)
		stuck.Await("1 running")
		if len(storagetest.Contents(t, bucket("ana"), "s3://ana/failed")) == 0 || stuck.Stop(syscall.SIGINT).Status != 1 {
			t.Errorf("want a staging folder, and a job that Ctrl-C kills: %s", stuck.Output())
		}
		storagetest.Expect(t, bucket("ana"), "s3://ana/failed", map[string]string{})
		sh.CheckClean()
	})

	t.Run("folders", func(t *testing.T) {
		checkFolders(t, withKey(NewShell(t), "ana").With("AWS_ENDPOINT_URL="+server.Endpoint.URL), bucket("ana"), "s3://ana/folders/out")
	})

	t.Run("tenants", func(t *testing.T) {
		sh := NewShell(t)
		cluster := sh.InitCluster(2)
		own := server.Keys["cluster"]
		key := sh.Write("blob-key.yaml", fmt.Sprintf("{access_key_id: %q, secret_access_key: %q}", own.KeyID, own.Secret))
		cluster.Manager.Append(fmt.Sprintf("endpoints:\n  lake: {kind: s3, url: %q, buckets: [ana, ben, cluster]}\n", server.Endpoint.URL))
		cluster.Manager.Append(fmt.Sprintf("blob_dir: s3://cluster/bobbin\nblob_key: %q\n", key))
		cluster.Start()
		ana, ben := cluster.AddUser("ana"), cluster.AddUser("ben")

		refused(t, ana, "s3://ana/in", "s3://ana/named/out", "bobbin storage login lake")
		withKey(ana, "ana").Must("storage", "login", "lake", "--from-env")
		withKey(ben, "ben").Must("storage", "login", "lake", "--from-env")
		ana.Must("bundle", "push", Bundle(t, WordCount), "--name", "count")
		cluster.Manager.Stop(syscall.SIGKILL)
		storagetest.Must(t, os.Rename(sh.Path("cluster/data/resourcemanager/blob-cache"), sh.Path("lost-cache")))
		cluster.Manager.Start()

		var report Report
		ana.JSON(&report, append(append([]string{"run", "count"}, job[2:]...), "s3://ana/named/out")...)
		checkRemoteCount(t, sh, bucket("ana"), "s3://ana/named", first+second)
		refused(t, ben, "s3://ana/in", "s3://ben/out", "AccessDenied")
		refused(t, ana, "s3://ana/in", "s3://ben/out", "AccessDenied")
		refused(t, ana, "s3://unlisted/in", "s3://ana/out", "no endpoint of this cluster serves s3://unlisted")
		refused(t, ana, "s3://ana/in", "hdfs://unlisted.invalid/out", "no endpoint of this cluster serves hdfs://unlisted.invalid")
		storagetest.Expect(t, bucket("ben"), "s3://ben", map[string]string{})

		Eventually(t, "the bundle and the history are in the bucket", func() bool {
			blobs, _ := storage.Exists(bucket("cluster"), "s3://cluster/bobbin/sha256")
			history, _ := bucket("cluster").Walk("s3://cluster/bobbin/history")
			return blobs && strings.Contains(fmt.Sprint(history), report.ID)
		})
		checkSecretIsNowhere(t, sh, server.Keys["ana"].Secret, ana.Must("storage", "list", "--json"), cluster.Admin.Must("admin", "audit"),
			ana.Must("app", "logs", report.ID), cluster.Manager.Output(), cluster.Nodes[0].Output(), cluster.Nodes[1].Output())
		ana.Must("storage", "logout", "lake")
		refused(t, ana, "s3://ana/in", "s3://ana/out", "bobbin storage login lake")
	})
}

func checkSecretIsNowhere(t *testing.T, sh *Shell, secret string, outputs ...string) {
	if text := strings.Join(outputs, "\n"); strings.Contains(text, secret) || !strings.Contains(text, "SetCredential") {
		t.Errorf("want the login audited, without its secret:\n%s", text)
	}
	_ = filepath.WalkDir(sh.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); strings.Contains(string(data), secret) {
				t.Errorf("%s holds the secret", path)
			}
		}
		return nil // Files come and go while the cluster runs.
	})
}
