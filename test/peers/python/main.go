// Python prints the folder that [peers.InstallPython] returns, or with the flag -client that of [peers.InstallClient], for scripts.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/bobbin-run/bobbin/test/peers"
)

func main() {
	client := flag.Bool("client", false, "the environment of the Python client")
	flag.Parse()
	install := peers.InstallPython
	if *client {
		install = peers.InstallClient
	}
	programs, err := install(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(programs)
}
