// Python prints the folder that [peers.InstallPython] returns, for scripts.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/bobbin-run/bobbin/test/peers"
)

func main() {
	programs, err := peers.InstallPython(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(programs)
}
