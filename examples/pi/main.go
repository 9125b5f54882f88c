// Pi estimates π from how many points of a square fall within a circle. The
// points are a Halton sequence, so any number of tasks gives the same answer.
//
//	bobbin run ./examples/pi --no-input --output pi --param thousands=100000
package main

import (
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(pi) }

func pi(job *mr.Job) {
	thousands, err := strconv.ParseInt(job.Param("thousands", "1000"), 10, 40)
	if err != nil || thousands < 1 {
		panic("--param thousands must be a whole number above zero")
	}
	inside := mr.Map(mr.Range(job, thousands), func(block int64, emit func(string, int64)) error {
		var hits int64
		for i := block * 1000; i < (block+1)*1000; i++ {
			if x, y := halton(i, 2), halton(i, 3); x*x+y*y <= 1 {
				hits++
			}
		}
		emit("pi", hits)
		return nil
	})
	estimate := mr.Map(mr.Sum(inside), func(hits mr.Pair[string, int64], emit func(string, float64)) error {
		emit(hits.Key, 4*float64(hits.Value)/float64(thousands*1000))
		return nil
	})
	mr.WriteTSV(estimate, job.Output())
}

// halton mirrors the digits of i, in the given base, about the point.
func halton(i, base int64) (x float64) {
	for scale := 1 / float64(base); i > 0; i, scale = i/base, scale/float64(base) {
		x += scale * float64(i%base)
	}
	return x
}
