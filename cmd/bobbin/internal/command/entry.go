package command

import "github.com/spf13/cobra"

// An Entry is a command that has yet to be built. Building them all would be a quarter of a short command's time.
type Entry struct {
	Name string
	New  func() *cobra.Command
}

// Lazy returns the entry of the command that build makes of arg.
func Lazy[T any](name string, build func(T) *cobra.Command, arg T) Entry {
	return Entry{name, func() *cobra.Command { return build(arg) }}
}
