package cli

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/history"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// completionTimeout keeps a cluster that is away from hanging the shell.
const completionTimeout = 2 * time.Second

// A completer lists what an argument could be. Without a named cluster, c is nil.
type completer func(ctx context.Context, c *client.Client) []string

// completers are chosen by the name of the first argument in a command's Use.
var completers = map[string]completer{"ID": applicationIDs, "APPLICATION": applicationIDs, "NODE": nodeNames, "QUEUE": queueNames}

// addCompletion adds `bobbin completion`, and teaches every command to complete what it takes.
func addCompletion(inv *command.Invocation, root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Name() == "completion" {
			cmd.Example = "  source <(bobbin completion bash)"
		} else if cmd.Parent() != nil && cmd.Parent().Name() == "completion" {
			cmd.Example = "  " + cmd.CommandPath() + " > bobbin." + cmd.Name()
		}
		words := strings.FieldsFunc(cmd.Use, func(r rune) bool { return strings.ContainsRune(" []|.", r) })
		if len(words) > 1 && completers[words[1]] != nil {
			cmd.ValidArgsFunction = complete(inv, completers[words[1]], true)
		}
		if cmd.Flags().Lookup("queue") != nil {
			_ = cmd.RegisterFlagCompletionFunc("queue", complete(inv, queueNames, false)) // which fails only for a second one
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(root)
}

func complete(inv *command.Invocation, list completer, firstOnly bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if firstOnly && len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var c *client.Client
		if file := cmp.Or(inv.Cluster, os.Getenv("BOBBIN_CLUSTER")); file != "" {
			var err error
			if c, err = command.Dial(file); err != nil {
				return nil, cobra.ShellCompDirectiveError
			}
			defer c.Close()
		}
		return list(ctx, c), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// The completers offer nothing after an error: there is no place to show one.

func applicationIDs(ctx context.Context, c *client.Client) (all []string) {
	if c == nil {
		if h, err := history.Open(); err == nil {
			all, _ = h.IDs()
		}
		return all
	}
	page, _ := c.Service.ListApplications(ctx, &pb.ListApplicationsRequest{Limit: 100})
	for _, r := range page.GetReports() {
		all = append(all, cobra.CompletionWithDesc(r.Id, appstatus.Standing(r)+" "+render.OneLine(r.Name)))
	}
	return all
}

func nodeNames(ctx context.Context, c *client.Client) (all []string) {
	if c != nil {
		response, _ := c.Service.ListNodes(ctx, &pb.ListNodesRequest{})
		for _, n := range response.GetNodes() {
			all = append(all, n.Name)
		}
	}
	return all
}

func queueNames(ctx context.Context, c *client.Client) (all []string) {
	if c != nil {
		response, _ := c.Service.ListQueues(ctx, &pb.ListQueuesRequest{})
		for _, q := range response.GetQueues() {
			all = append(all, strings.TrimPrefix(q.Name, "root."))
		}
	}
	return all
}
