package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A decimalFlag is an integer flag that reads 010 as ten. pflag's own reads it as octal.
type decimalFlag struct{ pflag.Value }

func (f decimalFlag) Set(text string) error {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return errors.New("give a whole number")
	}
	return f.Value.Set(strconv.FormatInt(n, 10))
}

// useDecimalFlags makes a [decimalFlag] of each integer flag of cmd, and of the commands below it.
func useDecimalFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		switch flag.Value.Type() {
		case "int", "int32", "int64":
			flag.Value = decimalFlag{flag.Value}
		}
	})
	for _, child := range cmd.Commands() {
		useDecimalFlags(child)
	}
}
