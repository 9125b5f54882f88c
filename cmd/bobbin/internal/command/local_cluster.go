package command

import (
	"context"
	"errors"
	"log/slog"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/history"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/rm"
	"github.com/bobbin-run/bobbin/sandbox"
)

const maxLocalNodes = 64

// CheckNodeCount refuses a --nodes that one machine cannot run.
func CheckNodeCount(nodes int) error {
	if nodes < 1 || nodes > maxLocalNodes {
		return Usagef("--nodes is %d: one machine takes 1 to %d", nodes, maxLocalNodes)
	}
	return nil
}

// StartEmbedded starts a cluster in this process, and says what isolation it got.
func (inv *Invocation) StartEmbedded(ctx context.Context, nodes int, level slog.Level, endpoints rm.Endpoints) (*cluster.Embedded, error) {
	log, err := inv.Logger(level)
	if err != nil {
		return nil, err
	}
	manager := cluster.ManagerOptions(log)
	manager.Foreign = localRunEnded
	node := cluster.NodeOptions(log)
	node.Wasmtime = sandbox.FindWasmtime()
	e, err := cluster.Start(ctx, nodes, node, manager, endpoints)
	if err != nil {
		return nil, err
	}
	meaning := ""
	if e.Isolation() == sandbox.Monitor {
		meaning = " (memory is polled, CPU is not capped; see `bobbin doctor`)"
	}
	inv.Console.Note("Embedded cluster: %s, isolation %s%s.", human.Count(nodes, "node"), e.Isolation(), meaning)
	return e, nil
}

// localRunEnded looks for an application among those of this user's other embedded clusters.
func localRunEnded(application string) (ended, known bool) {
	h, err := history.Open()
	if err != nil {
		return false, false
	}
	record, err := h.Get(application)
	if err != nil {
		return false, false
	}
	if record.Cluster == "" {
		return true, true
	}
	if record.Elsewhere {
		return false, false
	}
	leave, err := cluster.Visit(record.Cluster)
	if err != nil {
		return true, errors.Is(err, cluster.ErrGone)
	}
	leave()
	return false, true
}
