// Primes is a native task that counts the primes below a limit. Each container
// takes one slice of the range, by its index, and prints that slice's count.
//
//	CGO_ENABLED=0 go build -o primes ./examples/primes
//	bobbin exec -n 4 --file primes -- ./primes 10000000
package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"os"
	"strconv"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "primes:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New("usage: primes LIMIT")
	}
	limit, badLimit := strconv.ParseUint(os.Args[1], 10, 40)
	// Outside a container, it does all the work itself.
	index, badIndex := strconv.ParseUint(cmp.Or(os.Getenv("BOBBIN_INDEX"), "0"), 10, 20)
	count, badCount := strconv.ParseUint(cmp.Or(os.Getenv("BOBBIN_COUNT"), "1"), 10, 20)
	if err := cmp.Or(badLimit, badIndex, badCount); err != nil {
		return err
	}
	if index >= count {
		return fmt.Errorf("there is no slice %d of %d", index, count)
	}
	from, to := limit*index/count, limit*(index+1)/count
	primes := 0
	for n, candidate := from, new(big.Int); n < to; n++ {
		if candidate.SetUint64(n).ProbablyPrime(0) { // exact below 2⁶⁴
			primes++
		}
	}
	_, err := fmt.Printf("%d primes in [%d, %d)\n", primes, from, to)
	return err
}
