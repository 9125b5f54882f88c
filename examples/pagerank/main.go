// Pagerank ranks the pages of a graph, whose edges have the columns source and target. The ranks add up to one.
//
//	bobbin run ./examples/pagerank --input edges.parquet --output ranks --param rounds=10
//	bobbin run ./examples/pagerank --input edges.csv --output ranks --param format=csv --param tolerance=1e-4
//
// Without a count of rounds, it runs until the changes of all ranks add up to less than the tolerance.
package main

import (
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

// damping is the chance that a reader follows a link, and does not jump to any page.
const damping = 0.85

type (
	edge  struct{ Source, Target int64 }
	links = mr.Pair[int64, []int64] // a page, and the pages that it links to
	rank  = mr.Pair[int64, float64]
	count struct {
		Pages int64 `agg:"count"`
	}
	total struct {
		Sum float64 `agg:"sum"`
	}
	result struct {
		Page int64   `csv:"page"`
		Rank float64 `csv:"rank"`
	}
)

func main() { mr.Main(pageRank) }

func pageRank(job *mr.Job) {
	// What does not depend on the ranks is computed once, however many rounds use it.
	pages := gatherLinks(readEdges(job))
	deadEnds := mr.Filter(pages, func(p links) bool { return len(p.Value) == 0 })
	all := mr.Single(mr.Total[count](pages))
	even := mr.Map(mr.Using(pages, all), func(p links, emit func(int64, float64)) error {
		emit(p.Key, 1/float64(all.Value().Pages))
		return nil
	})

	round := func(ranks mr.Dataset[rank]) mr.Dataset[rank] {
		shares := mr.Map(mr.InnerJoin(pages, ranks), func(p mr.Pair[int64, mr.Joined[[]int64, float64]], emit func(int64, float64)) error {
			emit(p.Key, 0) // A page keeps a rank even if none links to it.
			for _, target := range p.Value.Left {
				emit(target, p.Value.Right/float64(len(p.Value.Left)))
			}
			return nil
		})
		// A page without links shares its rank among all.
		stranded := mr.Single(mr.Total[total](mr.Values(mr.SemiJoin(ranks, deadEnds))))
		return mr.Map(mr.Using(mr.Sum(shares), all, stranded), func(received rank, emit func(int64, float64)) error {
			jumps := (1 - damping + damping*stranded.Value().Sum) / float64(all.Value().Pages)
			emit(received.Key, jumps+damping*received.Value)
			return nil
		})
	}

	results := mr.Transform(iterate(job, even, round), func(r rank, emit func(result)) error {
		emit(result{r.Key, r.Value})
		return nil
	})
	mr.WriteCSV(results, job.Output())
}

func readEdges(job *mr.Job) mr.Dataset[edge] {
	switch job.Param("format", "parquet") {
	case "parquet":
		return mr.ReadParquet[edge](job.Input())
	case "csv":
		return mr.ReadCSV[edge](job.Input())
	}
	panic("--param format must be parquet or csv")
}

// gatherLinks returns every page that an edge starts or ends at. A round then joins once for each page, not for each edge.
func gatherLinks(edges mr.Dataset[edge]) mr.Dataset[links] {
	linkedTo := mr.Count(mr.KeyBy(edges, func(e edge) int64 { return e.Target }))
	bySource := mr.Map(edges, func(e edge, emit func(int64, int64)) error {
		emit(e.Source, e.Target)
		return nil
	})
	return mr.Join(linkedTo, bySource, func(page int64, _ []int64, targets iter.Seq[int64], emit func(int64, []int64)) error {
		emit(page, slices.Collect(targets))
		return nil
	})
}

// iterate applies round as often as the job's parameters say.
func iterate(job *mr.Job, start mr.Dataset[rank], round func(mr.Dataset[rank]) mr.Dataset[rank]) mr.Dataset[rank] {
	if text := job.Param("rounds", ""); text != "" {
		rounds, err := strconv.Atoi(text)
		if err != nil {
			panic("--param rounds must be a whole number")
		}
		return mr.Repeat(start, rounds, round)
	}
	tolerance, err := strconv.ParseFloat(job.Param("tolerance", "1e-6"), 64)
	if err != nil || tolerance <= 0 {
		panic("--param tolerance must be a number above zero")
	}
	return mr.Loop(start, 200, func(before mr.Dataset[rank]) (mr.Dataset[rank], mr.Condition) {
		after := round(before)
		changes := mr.Transform(mr.Values(mr.InnerJoin(after, before)), func(j mr.Joined[float64, float64], emit func(float64)) error {
			emit(math.Abs(j.Left - j.Right))
			return nil
		})
		return after, mr.Until(mr.Total[total](changes), func(change total) bool { return change.Sum < tolerance })
	})
}
