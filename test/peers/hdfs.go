package peers

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
)

// HDFS is a running NameNode and one DataNode, whose host is localhost.
type HDFS struct {
	Hadoop
	Endpoint endpoint.Endpoint
	// DefaultFS is the URL by which Hadoop's own programs reach it.
	DefaultFS string

	dir       string
	activeURL string // the web address of the active NameNode
	servers   []*Process
}

// SuperUser is who runs HDFS.
const SuperUser = "hdfs"

// StartHDFS keeps its data and its settings in dir. The given ones go into
// hdfs-site.xml, over its own. Every user may create folders in the root.
func StartHDFS(ctx context.Context, dir string, settings map[string]string) (*HDFS, error) {
	addresses, err := FreeAddresses(2)
	if err != nil {
		return nil, err
	}
	h := &HDFS{dir: dir, DefaultFS: "hdfs://" + addresses[0], activeURL: "http://" + addresses[1]}
	h.Endpoint = endpoint.Endpoint{Kind: storage.HDFS, URL: h.activeURL, DataNodes: []string{"localhost"}}
	site := map[string]string{"dfs.namenode.http-address": addresses[1]}
	maps.Copy(site, settings)
	return h.start(ctx, site, func() (*Process, error) { return h.run("active", nameNodeClass) })
}

// StartHDFSWithObserver adds an Observer NameNode, which the endpoint lists first.
// The Observer hears of no change for an hour, so whatever is read from it is out of date.
func StartHDFSWithObserver(ctx context.Context, dir string) (*HDFS, error) {
	addresses, err := FreeAddresses(4)
	if err != nil {
		return nil, err
	}
	h := &HDFS{dir: dir, DefaultFS: "hdfs://pair", activeURL: "http://" + addresses[1]}
	h.Endpoint = endpoint.Endpoint{
		Kind: storage.HDFS, URL: "http://" + addresses[3], Standby: []string{h.activeURL}, DataNodes: []string{"localhost"},
	}
	site := map[string]string{
		"dfs.nameservices":                        "pair",
		"dfs.ha.namenodes.pair":                   "active,observer",
		"dfs.ha.namenode.id":                      "${role}",
		"dfs.namenode.rpc-address.pair.active":    addresses[0],
		"dfs.namenode.http-address.pair.active":   addresses[1],
		"dfs.namenode.rpc-address.pair.observer":  addresses[2],
		"dfs.namenode.http-address.pair.observer": addresses[3],
		"dfs.namenode.shared.edits.dir":           "file://" + filepath.Join(dir, "edits"),
		"dfs.ha.log-roll.period":                  "3600",
		"dfs.namenode.state.context.enabled":      "true", // or the DataNode itself would read from the Observer
		"dfs.client.failover.proxy.provider.pair": "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
	}
	return h.start(ctx, site, func() (*Process, error) {
		if err := os.CopyFS(filepath.Join(dir, "observer"), os.DirFS(filepath.Join(dir, "active"))); err != nil {
			return nil, err
		}
		observer, err := h.run("observer", nameNodeClass, "-observer")
		if err != nil {
			return nil, err
		}
		active, err := h.run("active", nameNodeClass)
		if err != nil {
			return nil, err
		}
		err = active.Await(ctx, func(context.Context) error {
			return Run(h.command("active", "tools.DFSHAAdmin", "-transitionToActive", "active"))
		})
		if err != nil {
			return nil, err
		}
		return active, observer.Await(ctx, func(ctx context.Context) error {
			_, err := h.Mode(ctx, h.Endpoint.URL, "/")
			return err
		})
	})
}

const nameNodeClass = "server.namenode.NameNode"

// start formats the file system, calls startNameNodes, which returns the active one, and adds the DataNode.
func (h *HDFS) start(ctx context.Context, site map[string]string, startNameNodes func() (*Process, error)) (_ *HDFS, err error) {
	defer func() {
		if err != nil {
			h.Stop()
		}
	}()
	if h.Hadoop, err = InstallHadoop(ctx, filepath.Join(h.dir, "conf")); err != nil {
		return nil, err
	}
	if err := h.configure(site); err != nil {
		return nil, err
	}
	if err := Run(h.command("active", nameNodeClass, "-format", "-nonInteractive")); err != nil {
		return nil, err
	}
	nameNode, err := startNameNodes()
	if err != nil {
		return nil, err
	}
	dataNode, err := h.run("datanode", "server.datanode.DataNode")
	if err != nil {
		return nil, err
	}
	if err := nameNode.Await(ctx, func(ctx context.Context) error { return h.Chmod(ctx, "/", "1777") }); err != nil {
		return nil, err
	}
	if err := dataNode.Await(ctx, h.probe); err != nil {
		return nil, err
	}
	return h, nil
}

// command runs a class below org.apache.hadoop.hdfs. The role names its log and a NameNode's folder,
// and is ${role} in the settings.
func (h *HDFS) command(role, class string, args ...string) *exec.Cmd {
	quickStart := []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	properties := []string{"-Drole=" + role, "-Djava.io.tmpdir=" + h.dir, "-Dhadoop.log.dir=" + h.dir}
	cmd := h.Java(slices.Concat(quickStart, properties, []string{"org.apache.hadoop.hdfs." + class}, args)...)
	cmd.Env = append(os.Environ(), "HADOOP_USER_NAME="+SuperUser)
	return cmd
}

// run starts a server, which [HDFS.Stop] ends.
func (h *HDFS) run(role, class string, args ...string) (*Process, error) {
	server, err := Start(h.command(role, class, args...), filepath.Join(h.dir, role+".log"))
	h.servers = append(h.servers, server)
	return server, err
}

func (h *HDFS) configure(settings map[string]string) error {
	addresses, err := FreeAddresses(3)
	if err != nil {
		return err
	}
	site := map[string]string{
		"dfs.namenode.name.dir":     "file://" + filepath.Join(h.dir, "${role}"),
		"dfs.datanode.address":      addresses[0],
		"dfs.datanode.http.address": addresses[1],
		"dfs.datanode.ipc.address":  addresses[2],
		"dfs.datanode.hostname":     "localhost",
		"dfs.replication":           "1",
		"dfs.heartbeat.interval":    "1",
	}
	maps.Copy(site, settings)
	if err := h.Configure("hdfs-site.xml", site); err != nil {
		return err
	}
	return h.Configure("core-site.xml", map[string]string{"fs.defaultFS": h.DefaultFS, "hadoop.tmp.dir": filepath.Join(h.dir, "data")})
}

// Transport makes requests as a user.
func (h *HDFS) Transport(user string) (http.RoundTripper, error) {
	return endpoint.Login{Name: "hdfs", Endpoint: h.Endpoint, User: user}.Transport(http.DefaultTransport)
}

// Root is the URL of the root folder, with the NameNode's web address.
func (h *HDFS) Root() string { return "webhdfs" + strings.TrimPrefix(h.Endpoint.URL, "http") }

// Chmod sets the permissions of a path, in octal.
func (h *HDFS) Chmod(ctx context.Context, path, mode string) error {
	_, err := request(ctx, http.DefaultTransport, http.MethodPut, asSuperUser(h.activeURL, path, "SETPERMISSION&permission="+mode))
	return err
}

// Mode returns the permissions of a path, in octal, as the NameNode at the given web address knows them.
func (h *HDFS) Mode(ctx context.Context, nameNode, path string) (string, error) {
	body, err := request(ctx, http.DefaultTransport, http.MethodGet, asSuperUser(nameNode, path, "GETFILESTATUS"))
	if err != nil {
		return "", err
	}
	var answer struct{ FileStatus struct{ Permission string } }
	err = json.Unmarshal(body, &answer)
	return answer.FileStatus.Permission, err
}

func asSuperUser(nameNode, path, op string) string {
	return nameNode + "/webhdfs/v1" + path + "?op=" + op + "&user.name=" + SuperUser
}

func (h *HDFS) probe(ctx context.Context) error {
	transport, err := h.Transport(SuperUser)
	if err != nil {
		return err
	}
	files, probe := hdfs.New(ctx, transport), h.Root()+"/probe"
	defer files.RemoveAll(probe) //nolint:errcheck // If it stays, it is in no one's way.
	return storage.WriteFile(files, probe, []byte("ready"))
}

// Stop ends all its servers.
func (h *HDFS) Stop() {
	for _, server := range h.servers {
		server.Stop()
	}
}
