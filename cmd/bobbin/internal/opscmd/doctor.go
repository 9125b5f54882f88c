package opscmd

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/sandbox"
)

func newDoctorCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show what this host can enforce, and how to get the rest",
		Long: "Show what this host can enforce, and how to get the rest.\n\n" +
			"The answer holds for this user and this cgroup, so run it as the NodeManager would run.",
		Example: "  bobbin doctor\n  systemd-run --user --scope -p Delegate=yes bobbin doctor",
		Args:    command.Arity(0, 0),
		RunE: func(*cobra.Command, []string) error {
			r, err := sandbox.Open(sandbox.Config{Isolation: sandbox.Auto, Wasmtime: sandbox.FindWasmtime()})
			if err != nil {
				return err
			}
			isolation, checks, wasmtime := r.Isolation(), r.Checks(), r.Wasmtime()
			if err := r.Close(); err != nil {
				return err
			}
			engine := protocol.Wazero
			if wasmtime.Available {
				engine = protocol.Wasmtime
			}
			document := map[string]any{"isolation": isolation, "layers": checks, "engine": engine, "wasmtime": wasmtime}
			return inv.Result(document, func() error {
				return errors.Join(printChecks(inv.Stdout, isolation, checks), printEngine(inv.Stdout, wasmtime))
			})
		},
	}
}

func printEngine(w io.Writer, wasmtime sandbox.Check) error {
	text := fmt.Sprintf("wasmtime (%s), and wazero on request", wasmtime.Detail)
	if !wasmtime.Available {
		text = fmt.Sprintf(
			"wazero. Wasmtime is faster and runs WASI 0.2 components, but %s.\nTo get wasmtime: %s",
			wasmtime.Detail,
			wasmtime.Advice,
		)
	}
	_, err := fmt.Fprintf(w, "\nWasm engine: %s.\n", text)
	return err
}

func printChecks(w io.Writer, isolation sandbox.Isolation, checks []sandbox.Check) error {
	meaning := "the kernel enforces the limits"
	if isolation == sandbox.Monitor {
		meaning = "memory and pids are polled, and CPU is not capped"
	}
	fmt.Fprintf(w, "Isolation: %s (%s)\n\n", isolation, meaning)

	t := render.NewTable(w, "LAYER", "AVAILABLE", "DETAIL")
	var remedies []string
	gives := map[string][]string{}
	for _, check := range checks {
		available := "no"
		if check.Available {
			available = "yes"
		}
		t.Row(check.Layer, available, check.Detail)
		if check.Advice == "" {
			continue
		}
		if gives[check.Advice] == nil {
			remedies = append(remedies, check.Advice)
		}
		gives[check.Advice] = append(gives[check.Advice], string(check.Layer))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	for _, remedy := range remedies {
		if _, err := fmt.Fprintf(w, "\nTo get %s: %s.\n", strings.Join(gives[remedy], ", "), remedy); err != nil {
			return err
		}
	}
	return nil
}
