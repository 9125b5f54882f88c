package opscmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/rm/yarnimport"
)

func newImportYARNCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "import-yarn FILE",
		Short: "Convert a capacity-scheduler.xml or a fair-scheduler.xml",
		Long: `Convert Hadoop YARN's capacity-scheduler.xml or fair-scheduler.xml into a scheduler block, for
the ResourceManager's configuration or a scenario. It needs no cluster and changes none.
Each setting that is not carried over as it stands is listed on standard error.`,
		Example: "  bobbin admin import-yarn /etc/hadoop/capacity-scheduler.xml > scheduler.yaml",
		Args:    command.Arity(1, 1),
		RunE:    func(_ *cobra.Command, args []string) error { return inv.importYARN(args[0]) },
	}
}

func (inv *invocation) importYARN(path string) error {
	data, err := config.Read(path)
	if err != nil {
		return err
	}
	imported, err := yarnimport.Import(path, data)
	if err != nil {
		return err
	}
	text, err := imported.YAML()
	if err != nil {
		return err
	}
	return inv.Result(map[string]any{"config": string(text), "notes": imported.Notes}, func() error {
		for _, n := range imported.Notes {
			about := n.Setting
			if n.Value != "" {
				about += " = " + n.Value
			}
			if n.Line > 0 {
				about = fmt.Sprintf("%s:%d: %s", path, n.Line, about)
			}
			inv.Console.Note("%s", render.OneLine(about+": "+n.Reason))
		}
		_, err := inv.Stdout.Write(text)
		return err
	})
}
