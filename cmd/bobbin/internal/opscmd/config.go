package opscmd

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/rm"
)

func newConfigCommand(inv *invocation) *cobra.Command {
	const example = "  bobbin config check cluster/resourcemanager.yaml"
	return command.Group("config", "Check config files", example, &cobra.Command{
		Use:   "check FILE...",
		Short: "Validate a ResourceManager's config, a node's config or a client file",
		Long: `Validate a ResourceManager's config, a node's config or a client file.
It tells which by the keys, and reads nothing but the file.`,
		Example: example,
		Args:    command.Arity(1, -1),
		RunE: func(_ *cobra.Command, files []string) error {
			var checked []map[string]string
			for _, file := range files {
				kind, err := checkConfig(file)
				if err != nil {
					return err
				}
				checked = append(checked, map[string]string{"path": file, "kind": kind})
			}
			return inv.Result(checked, func() (err error) {
				for _, c := range checked {
					_, err = fmt.Fprintf(inv.Stdout, "%s is a valid %s file.\n", render.OneLine(c["path"]), c["kind"])
				}
				return err
			})
		},
	})
}

// configKinds are told apart by their keys, found in the text and not by a parser,
// so that a file with a fault in its syntax still gets the right reader's error.
var configKinds = []struct {
	name string
	keys *regexp.Regexp
	load func(file string) error
}{
	{"client", keyPattern("addresses|ca|token"), errorOf(client.Load)},
	{"nodemanager", keyPattern("addresses|ca|name|listen|data_dir|certificate|isolation|join_token"), errorOf(cluster.LoadNode)},
	{"resourcemanager", keyPattern("listen|data_dir|authority|admin|hosts|scheduler|users|timeouts"), errorOf(rm.Load)},
}

func errorOf[Config any](load func(file string) (Config, error)) func(string) error {
	return func(file string) error {
		_, err := load(file)
		return err
	}
}

// plainLines lets the keys be found in all that YAML allows: UTF-16, byte order marks, and lines that end in CR.
var plainLines = strings.NewReplacer("\x00", "", "\xff\xfe", "", "\xfe\xff", "", "\ufeff", "", "\r", "\n")

func keyPattern(keys string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)(^|")(` + keys + `)"?\s*:`)
}

func checkConfig(file string) (kind string, err error) {
	data, err := config.Read(file)
	if err != nil {
		return "", err
	}
	text := plainLines.Replace(string(data))
	best, most := configKinds[0], 0
	for _, candidate := range configKinds {
		if n := len(candidate.keys.FindAllStringIndex(text, 100)); n > most {
			best, most = candidate, n
		}
	}
	if most == 0 {
		return "", fmt.Errorf("%s has none of the keys of a ResourceManager's config, a node's config or a client file", file)
	}
	return best.name, best.load(file)
}
