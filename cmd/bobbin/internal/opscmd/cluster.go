package opscmd

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/rm"
)

func newClusterCommand(inv *invocation) *cobra.Command {
	var f clusterFlags
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Write the keys, certificates and configs of a new cluster",
		Long: `Write the keys, certificates and configs of a new cluster: resourcemanager.yaml,
node-1.yaml and so on, and admin.yaml, the first administrator's client file.

Given no hosts, the cluster runs on free loopback ports and keeps its data in DIR.
No file is ever overwritten.`,
		Example: `  bobbin cluster init cluster --nodes 3
  bobbin cluster init cluster --managers 2 --etcd http://127.0.0.1:2379
  bobbin cluster init cluster --manager rm.example.org --host a.example.org --host b.example.org`,
		Args: command.Arity(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return command.Usagef("the folder's name is empty")
			}
			layout, err := f.layout(cmd.Flags().Changed)
			if err != nil {
				return err
			}
			files, err := cluster.Init(args[0], layout)
			if err != nil {
				return err
			}
			return inv.Done(map[string]any{"path": args[0], "files": files}, "%s", f.nextSteps(args[0]))
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&f.nodes, "nodes", 1, "number of nodes on this machine")
	flags.IntVar(&f.managers, "managers", 1, "number of ResourceManagers on this machine")
	flags.StringSliceVar(&f.managerHosts, "manager", nil, "a ResourceManager's `HOST[:PORT]`; may be repeated")
	flags.StringSliceVar(&f.nodeHosts, "host", nil, "a node's `HOST[:PORT]`; may be repeated")
	flags.StringSliceVar(&f.etcd, "etcd", nil, "the `URL` of an etcd, which several ResourceManagers need; may be repeated")
	flags.StringVar(&f.blobDir, "blob-dir", "", "the `folder` for blobs, which all ResourceManagers must share")
	return command.Group("cluster", "Set up a cluster", "  bobbin cluster init cluster --nodes 3", cmd)
}

type clusterFlags struct {
	managers, nodes         int
	managerHosts, nodeHosts []string
	etcd                    []string
	blobDir                 string
}

const maxManagers = 9

func (f *clusterFlags) local() bool { return len(f.managerHosts) == 0 }

// layout also sets the counts, where hosts are given.
func (f *clusterFlags) layout(given func(flag string) bool) (layout cluster.Layout, err error) {
	switch {
	case f.local() && len(f.nodeHosts) > 0:
		return layout, command.Usagef("--host needs --manager, the ResourceManager's host")
	case f.local():
		err = command.CheckNodeCount(f.nodes)
	case given("nodes") && f.nodes != len(f.nodeHosts):
		return layout, command.Usagef("--nodes is %d, but --host names %d: name each node's host", f.nodes, len(f.nodeHosts))
	case given("managers") && f.managers != len(f.managerHosts):
		return layout, command.Usagef("--managers is %d, but --manager names %d: name each one's host", f.managers, len(f.managerHosts))
	default:
		f.managers, f.nodes = len(f.managerHosts), len(f.nodeHosts)
	}
	if err := cmp.Or(err, f.checkStandbys()); err != nil {
		return layout, err
	}
	if f.local() {
		layout, err = cluster.Local(f.managers, f.nodes)
	} else if layout, err = cluster.OnHosts(f.managerHosts, f.nodeHosts); err != nil {
		err = command.UsageError{Err: err}
	}
	layout.Etcd, layout.BlobDir = f.etcd, f.blobDir
	return layout, err
}

func (f *clusterFlags) checkStandbys() error {
	switch {
	case f.managers < 1 || f.managers > maxManagers:
		return command.Usagef("a cluster has 1 to %d ResourceManagers, not %d", maxManagers, f.managers)
	case len(f.etcd) == 0 && f.managers > 1:
		return command.Usagef("several ResourceManagers need --etcd, to elect the active one")
	case len(f.etcd) == 0:
		return nil
	case f.blobDir == "" && !f.local():
		return command.Usagef("--etcd needs --blob-dir, a folder that all ResourceManagers share")
	}
	if err := (&rm.Etcd{Endpoints: f.etcd}).Validate(); err != nil {
		return command.Usagef("--etcd: %v", err)
	}
	return nil
}

func (f *clusterFlags) nextSteps(dir string) string {
	path := func(name string) string { return render.ShellWord(filepath.Join(dir, name)) }
	var b strings.Builder
	fmt.Fprintf(&b, "Wrote a cluster with %s to %s. Keep its files private. Start it with:\n", human.Count(f.nodes, "node"), dir)
	for i := range f.managers {
		if !f.local() {
			fmt.Fprintf(&b, "  # on %s, with %s beside the config\n", f.managerHosts[i], cluster.AuthorityFile)
		}
		fmt.Fprintf(&b, "  bobbin resourcemanager --config %s &\n", path(cluster.ManagerName(i+1)+".yaml"))
	}
	for i := range f.nodes {
		name := cluster.NodeName(i + 1)
		if !f.local() {
			fmt.Fprintf(&b, "  # on %s, with %s.pem beside the config\n", f.nodeHosts[i], name)
		}
		fmt.Fprintf(&b, "  bobbin nodemanager --config %s &\n", path(name+".yaml"))
	}
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	fmt.Fprintf(&b, "Then:\n  export BOBBIN_CLUSTER=%s\n  bobbin node list", path(cluster.AdminFile))
	return b.String()
}
