package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/internal/cluster"
)

func newClusterCommand(inv *invocation) *cobra.Command {
	var (
		nodes   int
		manager string
		hosts   []string
	)
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Write the keys, certificates and configs of a new cluster",
		Long: `Write the keys, certificates and configs of a new cluster: resourcemanager.yaml,
node-1.yaml and so on, and admin.yaml, the first administrator's client file.

Given no hosts, the cluster runs on free loopback ports and keeps its data in DIR.
No file is ever overwritten.`,
		Example: `  bobbin cluster init cluster --nodes 3
  bobbin cluster init cluster --manager rm.example.org --host a.example.org --host b.example.org`,
		Args: arity(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var layout cluster.Layout
			switch {
			case args[0] == "":
				return usagef("the folder's name is empty")
			case manager == "" && len(hosts) > 0:
				return usagef("--host needs --manager, the ResourceManager's host")
			case manager == "":
				if err := checkNodeCount(nodes); err != nil {
					return err
				}
				layout, err = cluster.Local(nodes)
			case cmd.Flags().Changed("nodes") && nodes != len(hosts):
				return usagef("--nodes is %d, but --host names %d: name each node's host", nodes, len(hosts))
			default:
				if layout, err = cluster.OnHosts(manager, hosts); err != nil {
					return usageError{err}
				}
				nodes = len(hosts)
			}
			if err != nil {
				return err
			}
			files, err := cluster.Init(args[0], layout)
			if err != nil {
				return err
			}
			return inv.done(map[string]any{"path": args[0], "files": files}, "%s", nextSteps(args[0], nodes, manager, hosts))
		},
	}
	cmd.Flags().IntVar(&nodes, "nodes", 1, "number of nodes on this machine")
	cmd.Flags().StringVar(&manager, "manager", "", "the ResourceManager's `HOST[:PORT]`")
	cmd.Flags().StringSliceVar(&hosts, "host", nil, "a node's `HOST[:PORT]`; may be repeated")
	return group("cluster", "Set up a cluster", "  bobbin cluster init cluster --nodes 3", cmd)
}

func nextSteps(dir string, nodes int, manager string, hosts []string) string {
	path := func(name string) string { return shellWord(filepath.Join(dir, name)) }
	var b strings.Builder
	fmt.Fprintf(&b, "Wrote a cluster with %s to %s. Keep its files private. Start it with:\n", count(nodes, "node"), dir)
	if manager != "" {
		fmt.Fprintf(&b, "  # on %s, with %s beside the config\n", manager, cluster.AuthorityFile)
	}
	fmt.Fprintf(&b, "  bobbin resourcemanager --config %s &\n", path(cluster.ManagerFile))
	for i := range nodes {
		name := cluster.NodeName(i + 1)
		if manager != "" {
			fmt.Fprintf(&b, "  # on %s, with %s.pem beside the config\n", hosts[i], name)
		}
		fmt.Fprintf(&b, "  bobbin nodemanager --config %s &\n", path(name+".yaml"))
	}
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	fmt.Fprintf(&b, "Then:\n  export BOBBIN_CLUSTER=%s\n  bobbin node list", path(cluster.AdminFile))
	return b.String()
}
