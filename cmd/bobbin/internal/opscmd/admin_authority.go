package opscmd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const copyToManagers = "Copy %s to every ResourceManager; none needs a restart."

func newAdminAuthorityCommand(inv *invocation) *cobra.Command {
	return command.Group("authority", "Replace the cluster's certificate authority while jobs run",
		`  bobbin admin authority rotate authority.pem
  bobbin admin authority status
  bobbin admin authority retire authority.pem`,
		newRotateAuthorityCommand(inv),
		newAuthorityStatusCommand(inv),
		newRetireAuthorityCommand(inv),
		newForgetManagerCommand(inv),
	)
}

func newRotateAuthorityCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "rotate FILE",
		Short:   "Add a new authority to the authority's file, unless it has one",
		Example: "  bobbin admin authority rotate /etc/bobbin/authority.pem",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			path := args[0]
			ring, rotation, err := readKeyring(ctx, c, path)
			if err != nil {
				return err
			}
			if !ring.Rotating() {
				if err := checkInForce(ring, rotation, path); err != nil {
					return err
				}
				if err := checkNonePending(rotation, "the last rotation is not over"); err != nil {
					return err
				}
				if err := changeKeyring(path, ring, ring.Rotate); err != nil {
					return err
				}
			}
			return inv.Done(render.Document{"path": path, "authorities": ring.IDs()},
				"The new authority is %s. "+copyToManagers+" Then watch: bobbin admin authority status", ring.Newest().ID(), path)
		}),
	}
}

func newRetireAuthorityCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "retire FILE",
		Short:   "Drop the old authority from the authority's file, once every daemon has moved",
		Example: "  bobbin admin authority retire /etc/bobbin/authority.pem",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			path := args[0]
			ring, rotation, err := readKeyring(ctx, c, path)
			if err != nil {
				return err
			}
			if ring.Original() {
				return fmt.Errorf("%s has no old authority; start with: bobbin admin authority rotate", path)
			}
			if ring.Rotating() {
				if err := checkRetirable(ring, rotation, path); err != nil {
					return err
				}
				if err := changeKeyring(path, ring, ring.Retire); err != nil {
					return err
				}
			}
			return inv.Done(render.Document{"path": path, "authorities": ring.IDs()},
				"Only the authority %s is left. "+copyToManagers+" Keep it with your backups.", ring.Newest().ID(), path)
		}),
	}
}

// readKeyring returns what a file holds and what the cluster has in force, if they share an authority.
func readKeyring(ctx context.Context, c *client.Client, path string) (*auth.Keyring, *pb.GetRotationResponse, error) {
	text, err := config.Read(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", path, command.Cause(err))
	}
	ring, err := auth.ParseKeyring(text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s is not an authority's file: %w", path, err)
	}
	rotation, err := c.Authority.GetRotation(ctx, &pb.GetRotationRequest{})
	if err != nil {
		return nil, nil, err
	}
	inFile := func(id string) bool { return slices.Contains(ring.IDs(), id) }
	if !slices.ContainsFunc(idsInForce(rotation), inFile) {
		return nil, nil, fmt.Errorf("%s is another cluster's, or from before a rotation: use the active ResourceManager's", path)
	}
	return ring, rotation, nil
}

func changeKeyring(path string, ring *auth.Keyring, change func() error) error {
	if err := change(); err != nil {
		return err
	}
	text, err := ring.Marshal()
	if err == nil {
		err = command.RewriteFile(path, text)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, command.Cause(err))
	}
	return nil
}

func idsInForce(rotation *pb.GetRotationResponse) (ids []string) {
	for _, authority := range rotation.Authorities {
		ids = append(ids, authority.Id)
	}
	return ids
}

func checkInForce(ring *auth.Keyring, rotation *pb.GetRotationResponse, path string) error {
	if inForce := idsInForce(rotation); !slices.Equal(ring.IDs(), inForce) {
		return fmt.Errorf("%s has the authorities %v, but the active ResourceManager has %v: "+
			"put the later of the two files in both places", path, ring.IDs(), inForce)
	}
	return nil
}

func checkRetirable(ring *auth.Keyring, rotation *pb.GetRotationResponse, path string) error {
	if slices.Equal(idsInForce(rotation), []string{ring.Newest().ID()}) {
		return nil // Another copy of the file has been retired already.
	}
	if err := checkInForce(ring, rotation, path); err != nil {
		return err
	}
	if err := checkNonePending(rotation, "the old authority is still needed"); err != nil {
		return err
	}
	if rotation.Authorities[0].Signs {
		return fmt.Errorf("the old authority %s still signs; try again in a moment", rotation.Authorities[0].Id)
	}
	return nil
}

func checkNonePending(rotation *pb.GetRotationResponse, consequence string) error {
	const mostNamed = 5
	var names []string
	for _, daemon := range rotation.Pending[:min(len(rotation.Pending), mostNamed)] {
		names = append(names, daemon.Kind+" "+daemon.Name)
	}
	if others := len(rotation.Pending) - len(names); others > 0 {
		names = append(names, fmt.Sprint(others, " more"))
	}
	if names == nil {
		return nil
	}
	return fmt.Errorf("%s, since these have yet to move: %s; see: bobbin admin authority status",
		consequence, strings.Join(names, ", "))
}

func newAuthorityStatusCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the authorities in force, and the daemons that have yet to move",
		Example: "  bobbin admin authority status",
		Args:    command.Arity(0, 0),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, _ []string) error {
			rotation, err := c.Authority.GetRotation(ctx, &pb.GetRotationRequest{})
			if err != nil {
				return err
			}
			return inv.Result(render.Object(rotation), func() error { return inv.printRotation(rotation) })
		}),
	}
}

func (inv *invocation) printRotation(rotation *pb.GetRotationResponse) error {
	for _, a := range rotation.Authorities {
		role := "is trusted"
		if a.Signs {
			role = "is trusted and signs"
		}
		fmt.Fprintf(inv.Stdout, "Authority %s %s. It expires on %s.\n", a.Id, role, a.Expires.AsTime().Format(time.DateOnly))
	}
	if len(rotation.Pending) == 0 {
		next := "No rotation is under way."
		if len(rotation.Authorities) > 1 {
			next = "Every daemon has moved. Next: bobbin admin authority retire FILE"
		}
		_, err := fmt.Fprintln(inv.Stdout, next)
		return err
	}
	fmt.Fprintln(inv.Stdout)
	t := render.NewTable(inv.Stdout, "KIND", "NAME", "HAS YET TO", "WHAT TO DO")
	for _, daemon := range rotation.Pending {
		advice := "wait; if it lasts, see its log and its version"
		if daemon.Kind != "node" {
			advice = "copy the authority's file to it; if it is gone: bobbin admin authority forget"
		} else if daemon.Down {
			advice = "start it; if it is gone: bobbin admin node exclude"
		}
		t.Row(daemon.Kind, daemon.Name, daemon.Step, advice)
	}
	return t.Flush()
}

func newForgetManagerCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "forget URL",
		Short:   "Stop waiting for a ResourceManager that is gone for good",
		Example: "  bobbin admin authority forget https://rm3.example.org:8032",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			if _, err := c.Authority.ForgetManager(ctx, &pb.ForgetManagerRequest{Manager: args[0]}); err != nil {
				return err
			}
			return inv.Done(render.Document{"forgotten": args[0]}, "Rotations no longer wait for %s.", args[0])
		}),
	}
}
