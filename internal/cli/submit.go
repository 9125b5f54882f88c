package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/appspec"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newSubmitCommand(inv *invocation) *cobra.Command {
	var submit submitFlags
	cmd := &cobra.Command{
		Use:   "submit SPEC",
		Short: "Run groups of programs that a YAML file describes",
		Long: `Run groups of wasm or native programs, some after others, as a YAML file describes them:

  groups:
    prepare: {command: [sh, -c, "echo ready"]}
    crunch:  {wasm: crunch.wasm, instances: 4, memory: 128MiB, after: [prepare], retries: 2}

Each line of output begins with its group and index.`,
		Example: `  bobbin submit nightly.yaml`,
		Args:    arity(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			spec, err := appspec.Load(args[0])
			if err != nil {
				return err
			}
			return inv.submit(cmd.Context(), submit, specWork(spec, inv.newTaskOutput()))
		},
	}
	submit.register(cmd)
	return cmd
}

// specWork runs a spec and passes on its tasks' output.
func specWork(spec appspec.Spec, output *taskOutput) work {
	return work{
		prepare: func(ctx context.Context, c *client.Client) (*pb.Submission, error) { return spec.Submission(ctx, c) },
		follow:  output.follow,
		quiet:   output.alone,
	}
}
