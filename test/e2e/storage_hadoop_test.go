//go:build hadoop

package e2e

import (
	"fmt"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/test/peers"
)

func TestJobsOnHDFS(t *testing.T) {
	server, err := peers.StartHDFS(t.Context(), t.TempDir(), map[string]string{"dfs.blocksize": "1m"})
	storagetest.Must(t, err)
	defer server.Stop()
	transport, err := server.Transport("ana")
	storagetest.Must(t, err)
	files, home, text := hdfs.New(t.Context(), transport), server.Root()+"/ana", Text(1, 5<<19)
	storagetest.Put(t, files, home, map[string]string{"in/a b+c%.txt": text, "in/empty": ""})
	storagetest.Must(t, server.Chmod(t.Context(), "/ana", "700"))

	t.Run("embedded", func(t *testing.T) {
		sh := NewShell(t).With("HADOOP_USER_NAME=ana")
		refused(t, sh, home+"/in", home+"/embedded/out", "not an allowed DataNode")
		sh = sh.With("BOBBIN_HDFS_DATANODES=localhost")
		sh.Must("run", Bundle(t, WordCount), "--input", home+"/in", "--output", home+"/embedded/out", "--reducers", "2")
		checkRemoteCount(t, sh, files, home+"/embedded", text)
		refused(t, sh, home+"/in", home+"/embedded/out", "already exists")
		sh.Must("run", Bundle(t, WordCount), "--input", sh.Write("local", "new text"), "--output", home+"/embedded/out", "--overwrite")
		checkRemoteCount(t, NewShell(t), files, home+"/embedded", "new text")
		refused(t, sh, home+"/none", "out", "does not exist")
		sh.CheckClean()
	})

	t.Run("folders", func(t *testing.T) {
		checkFolders(t, NewShell(t).With("HADOOP_USER_NAME=ana", "BOBBIN_HDFS_DATANODES=localhost"), files, home+"/folders/out")
	})

	t.Run("tenants", func(t *testing.T) {
		sh := NewShell(t)
		cluster := sh.InitCluster(1)
		const endpoints = "endpoints:\n  warehouse: {kind: hdfs, url: %q, datanodes: [localhost]}\n"
		cluster.Manager.Append(fmt.Sprintf(endpoints, server.Endpoint.URL))
		cluster.Start()
		// A second node is named as the DataNode is, so only it counts as near the blocks.
		sh.Write("near.yaml", cluster.Admin.Must("admin", "node", "token", "localhost"))
		cluster.AddNode("near.yaml").Start()
		cluster.AwaitNodes(2)
		ana, ben := cluster.AddUser("ana"), cluster.AddUser("ben")

		var report Report
		ana.JSON(&report, "run", Bundle(t, WordCount), "--split-size", "900KiB",
			"--input", "hdfs://warehouse/ana/in", "--output", "hdfs://warehouse/ana/named/out")
		checkRemoteCount(t, sh, files, home+"/named", text)
		if ran := report.Counters["locality"]; ran["node_local"] == 0 || ran["node_local"]+ran["rack_local"]+ran["off_rack"] != 3 {
			t.Errorf("want three maps, the first beside its block: %v", ran)
		}
		refused(t, ben, "hdfs://warehouse/ana/in", "hdfs://warehouse/ben/out", "Permission denied: user=ben")
		refused(t, ana, "hdfs://unlisted.invalid/in", "hdfs://warehouse/ana/out", "no endpoint of this cluster serves")
	})
}
