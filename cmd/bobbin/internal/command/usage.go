package command

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// A UsageError is a command line that could never work. It exits with status 2.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }

// Usagef formats a [UsageError].
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// An ExitStatus ends the command with that status and no message.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Group returns a command that only holds others.
func Group(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: example,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(cmd.ErrOrStderr())
				return errors.Join(cmd.Help(), ExitStatus(2))
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return Usagef("unknown command %q: did you mean %s?", args[0], strings.Join(similar, " or "))
			}
			return Usagef("unknown command %q", args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// Arity checks the number of arguments, and shows how the command is used. A negative most is no bound.
func Arity(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s %s", args[most], cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}
