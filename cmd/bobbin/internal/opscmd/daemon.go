package opscmd

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/nodeagent"
	"github.com/bobbin-run/bobbin/rm"
	"github.com/bobbin-run/bobbin/sandbox"
)

// A daemon serves until ctx ends. SIGHUP arrives on hangups.
type daemon func(ctx context.Context, file string, log *slog.Logger, hangups <-chan os.Signal) error

// asDaemon gives cmd its --config flag and its body.
func (inv *invocation) asDaemon(cmd *cobra.Command, serve daemon) *cobra.Command {
	var file string
	cmd.Flags().StringVar(&file, "config", "", "config `file`, as from \"bobbin cluster init\"")
	cmd.Args = command.Arity(0, 0)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if file == "" {
			return command.Usagef("name a config file with --config; `bobbin cluster init` writes them")
		}
		log, err := inv.Logger(slog.LevelInfo)
		if err != nil {
			return err
		}
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		return serve(cmd.Context(), file, log, hangups)
	}
	return cmd
}

func newResourceManagerCommand(inv *invocation) *cobra.Command {
	var backup, tokenFile string
	cmd := inv.asDaemon(&cobra.Command{
		Use:     "resourcemanager --config FILE",
		Short:   "Run a cluster's ResourceManager",
		Long:    "Run a cluster's ResourceManager. SIGHUP reloads its queues, and SIGTERM stops it.",
		Example: "  bobbin resourcemanager --config cluster/resourcemanager.yaml",
	}, func(ctx context.Context, file string, log *slog.Logger, hangups <-chan os.Signal) error {
		config, err := rm.Load(file)
		if err != nil {
			return err
		}
		if backup == "" && tokenFile == "" {
			return serveManager(ctx, config, log, hangups)
		}
		return inv.restore(ctx, config, backup, tokenFile)
	})
	cmd.Flags().StringVar(&backup, "restore", "", "put a `file` from \"bobbin admin backup\" in place of missing state, and exit")
	cmd.Flags().StringVar(&tokenFile, "rotate-tokens", "", "replace every token in the state, write the new ones to a `file`, and exit")
	return cmd
}

func serveManager(ctx context.Context, config rm.Config, log *slog.Logger, hangups <-chan os.Signal) error {
	server, err := rm.Start(ctx, config, cluster.ManagerOptions(log))
	if err != nil {
		return err
	}
	for {
		select {
		case <-hangups:
			if err := server.ReloadCertificates(); err != nil {
				log.Error("the certificate in force stays", "error", err)
			}
			if err := server.Reload(ctx); err != nil {
				log.Error("the old queues stay", "error", err)
			}
		case <-ctx.Done():
			return server.Close()
		case <-server.Done():
			return server.Close()
		}
	}
}

func newNodeManagerCommand(inv *invocation) *cobra.Command {
	var stopContainers bool
	cmd := inv.asDaemon(&cobra.Command{
		Use:   "nodemanager --config FILE",
		Short: "Run a NodeManager, which starts containers on this machine",
		Long: `Run a NodeManager, which starts containers on this machine. SIGTERM stops it and
leaves the containers running, for the next NodeManager to adopt.`,
		Example: "  bobbin nodemanager --config cluster/node-1.yaml",
	}, func(ctx context.Context, file string, log *slog.Logger, _ <-chan os.Signal) error {
		return serveNode(ctx, file, log, stopContainers)
	})
	cmd.Flags().BoolVar(&stopContainers, "stop-containers", false, "on SIGTERM, stop the containers and leave the cluster")
	return cmd
}

func serveNode(ctx context.Context, file string, log *slog.Logger, stopContainers bool) error {
	config, err := cluster.LoadNode(file)
	if err != nil {
		return err
	}
	options := cluster.NodeOptions(log)
	options.Wasmtime = sandbox.FindWasmtime()
	if options.Private, err = cluster.Private(file); err != nil {
		return err
	}
	agent, err := nodeagent.Start(ctx, config, options)
	if err != nil {
		if ctx.Err() != nil {
			return nil // told to stop while it waited for the ResourceManager
		}
		return err
	}
	if err := agent.Wait(ctx); err != nil || stopContainers {
		return errors.Join(err, agent.Leave())
	}
	return agent.Detach()
}
