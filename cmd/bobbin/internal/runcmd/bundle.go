package runcmd

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newBundleCommand(inv *invocation) *cobra.Command {
	return command.Group("bundle", "Keep jobs on the cluster, to run by name",
		`  bobbin bundle push wordcount.bobbin --group research
  bobbin run wordcount --input /data/books --output /data/counts`,
		newBundlePushCommand(inv),
		&cobra.Command{
			Use: "list", Short: "List your bundles and those shared with you", Example: "  bobbin bundle list", Args: command.Arity(0, 0),
			RunE: inv.Connected(inv.listBundles),
		},
		&cobra.Command{
			Use: "inspect FILE|[OWNER/]NAME[@VERSION]", Short: "Check a bundle and show what it holds",
			Example: "  bobbin bundle inspect wordcount.bobbin\n  bobbin bundle inspect ana/wordcount@2", Args: command.Arity(1, 1),
			RunE: func(cmd *cobra.Command, args []string) error {
				if inv.isPushed(args[0]) {
					return inv.Connected(inv.inspectPushed)(cmd, args)
				}
				data, err := readBundle(args[0])
				if err != nil {
					return err
				}
				return inv.inspectBundle(args[0], data, nil)
			},
		},
		&cobra.Command{
			Use: "rm [OWNER/]NAME[@VERSION]", Short: "Remove one version of a bundle, or all of them",
			Example: "  bobbin bundle rm wordcount@1", Args: command.Arity(1, 1),
			RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
				response, err := c.Service.RemoveBundle(ctx, &pb.RemoveBundleRequest{Reference: args[0]})
				if err != nil {
					return err
				}
				versions := human.Count(len(response.Removed), "version")
				return inv.Done(render.Objects(response.Removed), "Removed %s of %s.", versions, args[0])
			}),
		},
	)
}

func newBundlePushCommand(inv *invocation) *cobra.Command {
	var name string
	var groups []string
	cmd := &cobra.Command{
		Use:   "push BUNDLE|DIR",
		Short: "Upload a job as the next version of a name",
		Long: `Upload a job as the next version of a name, and print NAME@VERSION.
Pushing the latest version again only sets its groups.`,
		Example: "  bobbin bundle push ./wordcount --name wc --group research",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			name := cmp.Or(name, jobName(args[0]))
			if err := ids.CheckName("bundle", name); err != nil {
				return command.Usagef("%w: choose one with --name", err)
			}
			data, err := inv.loadJob(ctx, args[0], false)
			if err != nil {
				return err
			}
			if _, err := verifyBundle(args[0], data); err != nil {
				return err
			}
			pushed, err := c.PushBundle(ctx, name, groups, bytes.NewReader(data), int64(len(data)))
			if err != nil {
				return err
			}
			return inv.Result(render.Object(pushed), func() error {
				_, err := fmt.Fprintf(inv.Stdout, "%s@%d\n", name, pushed.Version)
				return err
			})
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "name to keep it under (default: that of the file or folder)")
	cmd.Flags().StringSliceVar(&groups, "group", nil, "`group` that may read and run it; may be repeated")
	return cmd
}

func (inv *invocation) listBundles(ctx context.Context, c *client.Client, _ []string) error {
	response, err := c.Service.ListBundles(ctx, &pb.ListBundlesRequest{})
	if err != nil {
		return err
	}
	return inv.Result(render.Objects(response.Bundles), func() error {
		t := render.NewTable(inv.Stdout, "NAME", "VERSION", "OWNER", "GROUPS", "SIZE", "PUSHED", "DIGEST")
		for _, b := range response.Bundles {
			t.Row(b.Name, b.Version, b.Owner, b.Groups, resource.Bytes(b.SizeBytes), b.Pushed, fmt.Sprintf("%.12s", b.Digest))
		}
		return t.Flush()
	})
}

func verifyBundle(name string, data []byte) (*bundle.Bundle, error) {
	b, err := bundle.Read(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		err = b.Verify()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return b, nil
}

func (inv *invocation) inspectPushed(ctx context.Context, c *client.Client, args []string) error {
	pushed, err := findPushed(ctx, c, args[0])
	if err != nil {
		return err
	}
	data, err := c.Download(ctx, pushed.Digest, bundle.MaxSize)
	if err != nil {
		return err
	}
	return inv.inspectBundle(args[0], data, pushed)
}

// inspectBundle describes the bundle in data. pushed is nil for a local file.
func (inv *invocation) inspectBundle(name string, data []byte, pushed *pb.Bundle) error {
	b, err := verifyBundle(name, data)
	if err != nil {
		return err
	}
	digest, err := client.Digest(bytes.NewReader(data))
	if err != nil {
		return err
	}
	fields := render.Document{"digest": digest, "size_bytes": len(data)}
	if pushed != nil {
		fields = render.Object(pushed)
	}
	fields["format"], fields["framework"], fields["members"] = b.Manifest.Format, b.Manifest.Framework, b.Members()
	return inv.Result(fields, func() error {
		t := render.NewTable(inv.Stdout)
		if pushed != nil {
			t.Field("Bundle", fmt.Sprint(pushed.Owner, "/", pushed.Name, "@", pushed.Version))
			t.Field("Groups", pushed.Groups)
			t.Field("Pushed", pushed.Pushed)
		}
		t.Field("Digest", digest)
		t.Field("Size", resource.Bytes(len(data)))
		t.Field("Format", b.Manifest.Format)
		t.Field("Framework", b.Manifest.Framework)
		if p := b.Manifest.Process; p != nil {
			t.Field("Runs as", strings.TrimSpace("a process: "+b.Manifest.Language+" "+p.Platform))
		}
		t.Row()
		t.Row("MEMBER", "SIZE")
		for _, member := range b.Members() {
			t.Row(member.Name, resource.Bytes(member.Size))
		}
		return t.Flush()
	})
}
