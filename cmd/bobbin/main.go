// Bobbin runs jobs on a cluster, and is also every daemon of that cluster.
// "bobbin help" lists its commands.
package main

import (
	"os"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/cli"
)

func main() {
	args := os.Args[1:]
	if len(args) > 0 && args[0] == "builtin" { // how a node starts a master or a worker
		os.Exit(cluster.RunBuiltin(args[1:]))
	}
	os.Exit(cli.Main(args))
}
