// Package cluster sets clusters up: as files for daemons to read, with [Init],
// and inside this process, from the same files, with [Start].
package cluster

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/nodeagent"
)

// The files of a cluster's folder, beside those of its nodes.
const (
	ManagerFile   = "resourcemanager.yaml"
	AdminFile     = "admin.yaml"
	AuthorityFile = "authority.pem"
)

// ManagerName is the name of a new cluster's ResourceManager, counted from 1. Its config is NAME.yaml.
func ManagerName(number int) string {
	if number == 1 {
		return "resourcemanager"
	}
	return fmt.Sprint("resourcemanager-", number)
}

// localBlobDir is what the ResourceManagers of a local cluster share.
const localBlobDir = "data/blobs"

// NodeName is the name of a new cluster's node, counted from 1. Its files are NAME.yaml and NAME.pem.
func NodeName(number int) string { return fmt.Sprint("node-", number) }

// Init writes a new cluster's credentials and configs into dir, and returns the
// files' names. It overwrites nothing.
func Init(dir string, layout Layout) ([]string, error) {
	b, err := newBlueprint(layout.local)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	var addresses []string
	for _, at := range layout.managers {
		addresses = append(addresses, at.url())
	}
	if err := errors.Join(b.addManagers(files, layout), b.addMembers(files, addresses, layout.nodes)); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(files)), create(dir, files)
}

// A blueprint holds the secrets of a new cluster, from which all its files follow.
type blueprint struct {
	authority *auth.Authority
	token     string // the first administrator's
	local     bool   // all on this machine
	embedded  bool   // and all for one user
}

func newBlueprint(local bool) (*blueprint, error) {
	authority, err := auth.NewAuthority()
	return &blueprint{authority: authority, token: auth.NewSecret(auth.UserSecret), local: local}, err
}

func (b *blueprint) addManagers(files map[string][]byte, layout Layout) (err error) {
	if files[AuthorityFile], err = b.authority.Secret(); err != nil {
		return err
	}
	if layout.BlobDir == "" && len(layout.Etcd) > 0 {
		layout.BlobDir = localBlobDir
	}
	for i, at := range layout.managers {
		name := ManagerName(i + 1)
		files[name+".yaml"], err = render(managerTemplate, map[string]any{
			"Name": name, "Listen": at.listen(), "Host": at.host, "Advertise": at.url(), "Etcd": layout.Etcd, "BlobDir": layout.BlobDir,
			"Authority": AuthorityFile, "TokenHash": auth.Hash(b.token), "Local": b.local, "Embedded": b.embedded,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// masterRoom is the CPU that a local node offers beyond the host's, so that
// masters do not displace workers. It is too little for one more worker.
const masterRoom = resource.Core * 9 / 10

// addMembers adds the files of those who call the ResourceManagers at addresses.
func (b *blueprint) addMembers(files map[string][]byte, addresses []string, nodes []endpoint) (err error) {
	admin := client.Config{Addresses: addresses, CA: b.authority.PEM(), Token: b.token}
	if files[AdminFile], err = admin.Marshal(); err != nil {
		return err
	}
	host, err := nodeagent.HostResources(0)
	if err != nil {
		return err
	}
	for i, at := range nodes {
		node := nodeFile{Name: NodeName(i + 1), Listen: at.listen(), Cluster: admin, Local: b.local, CPU: host.CPU + masterRoom}
		if !b.local {
			node.Advertise = at.url()
		}
		if files[node.Name+".yaml"], err = render(nodeTemplate, node); err != nil {
			return err
		}
		if files[node.Name+".pem"], err = b.authority.IssueNode(node.Name, auth.DefaultCertificateLifetime); err != nil {
			return err
		}
	}
	return nil
}

// nodeFile fills in a node's config.
type nodeFile struct {
	Name, Listen, Advertise, JoinToken string
	Cluster                            client.Config // for its addresses and CA only
	Local                              bool
	CPU                                resource.CPU
}

// JoinConfig returns the config of a node that joins a running cluster with a
// token. A node of a cluster on loopback gets local settings, as in [Init].
func JoinConfig(name, token string, cluster client.Config) ([]byte, error) {
	node := nodeFile{Name: name, Listen: fmt.Sprint(":", defaultNodePort), JoinToken: token, Cluster: cluster}
	node.Local = onLoopback(cluster.Addresses[0])
	if node.Local {
		host, err := nodeagent.HostResources(0)
		if err != nil {
			return nil, err
		}
		at, err := freeEndpoints(1)
		if err != nil {
			return nil, err
		}
		node.Listen, node.CPU = at[0].listen(), host.CPU+masterRoom
	}
	return render(nodeTemplate, node)
}

// LoadNode reads a node's config. Relative paths in it start at its folder.
func LoadNode(file string) (nodeagent.Config, error) {
	var c nodeagent.Config
	if err := config.Load(file, &c); err != nil {
		return c, err
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	for _, path := range []*string{&c.DataDir, &c.LogDir, &c.CacheDir, &c.Certificate} {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
	return c, err
}

// Private lists what no container on a node may reach, whatever it is granted: the
// node's config, and all that [Init] has put beside it. A grant of a folder above
// must not be a grant of the cluster's keys.
func Private(nodeConfig string) ([]string, error) {
	nodeConfig, err := filepath.Abs(nodeConfig)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(nodeConfig)
	names := []string{filepath.Base(nodeConfig)}
	if _, err := os.Stat(filepath.Join(dir, AuthorityFile)); err == nil {
		names = append(names, AuthorityFile, AdminFile, localBlobDir)
		for _, nameOf := range []func(int) string{ManagerName, NodeName} {
			for number := 1; ; number++ {
				daemon := nameOf(number)
				names = append(names, daemon+".yaml", daemon+".pem", "data/"+daemon)
				if _, err := os.Stat(filepath.Join(dir, nameOf(number+1)+".yaml")); err != nil {
					break
				}
			}
		}
	}
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names, nil
}

var (
	//go:embed resourcemanager.tmpl
	managerTemplate string
	//go:embed node.tmpl
	nodeTemplate string
)

func render(text string, data any) ([]byte, error) {
	t, err := template.New("").Option("missingkey=error").Funcs(template.FuncMap{
		"quote": func(v any) (string, error) { // JSON is YAML
			quoted, err := json.Marshal(v)
			return string(quoted), err
		},
		"indent": func(s string) string { return "  " + strings.ReplaceAll(strings.TrimSpace(s), "\n", "\n  ") },
	}).Parse(text)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = t.Execute(&out, data)
	return out.Bytes(), err
}

// create makes all the files, readable by their owner alone, or none.
func create(dir string, files map[string][]byte) (err error) {
	var made []string
	defer func() {
		for i := 0; err != nil && i < len(made); i++ {
			err = errors.Join(err, os.Remove(made[i]))
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, name)
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s already exists, and may hold the keys of a cluster: name another folder", path)
		}
		if err != nil {
			return err
		}
		made = append(made, path)
		_, err = f.Write(files[name])
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}
