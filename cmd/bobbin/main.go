// Bobbin runs jobs on a cluster, and is also every daemon of that cluster.
// "bobbin help" lists its commands.
package main

import (
	"os"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
