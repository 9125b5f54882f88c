// Wasmtime builds the Wasmtime runner into the file that its argument names, for scripts. Run it at the root of the checkout.
package main

import (
	"context"
	"log"
	"os"

	"github.com/bobbin-run/bobbin/tools/release/binary"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run ./test/peers/wasmtime FILE")
	}
	if err := (binary.Runner{}).Install(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
