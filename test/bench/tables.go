package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/tables/queries"
)

const (
	combineJob     = "test/bench/testdata/combine"
	pageRankRounds = 10
	smallWorkerMiB = 512
)

// tpchData returns the folder of the tables at a scale, or at a hundredth of it in a smoke test.
func (b *bench) tpchData(scale float64, format string) (string, error) {
	return queries.GenerateTPCH(context.Background(), scale/float64(b.size(1, 100)), format)
}

// queryJob has DuckDB answer the query once, untimed, for all outputs to be checked against.
func (b *bench) queryJob(q queries.Query) (job, error) {
	dir, err := os.MkdirTemp(b.dir, "query-")
	if err != nil {
		return job{}, err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return job{}, err
	}
	file := filepath.Join(dir, "answer.csv")
	if _, err := b.runInDuckDB(q.Script(file)); err != nil {
		return job{}, err
	}
	answer, err := q.ReadAnswer(file)
	return job{name: filepath.Base(q.Job), input: filepath.Join(dir, "query"), flags: q.Flags, check: answer.Check}, err
}

// engines returns the entrants for a query and its job.
func (b *bench) engines(j job, q queries.Query, inSpark func(job, string) (float64, error)) []entrant {
	return []entrant{
		j.entrant(bobbinSystem, bobbinName, b.runOnBobbin),
		b.duckDB(j, q.Script),
		j.entrant(sparkSystem, warmSparkName, inSpark),
	}
}

// tpch returns the parts of a row in which the systems run the six queries.
func tpch(format string) func(*bench) ([]part, error) {
	return func(b *bench) (parts []part, err error) {
		dir, err := b.tpchData(1, format)
		if err != nil {
			return nil, err
		}
		spark := b.lazySession(b.openSpark)
		for _, q := range queries.TPCH(dir, format) {
			j, err := b.queryJob(q)
			if err != nil {
				return nil, err
			}
			parts = append(parts, part{q.Name, b.engines(j, q, selectInSpark(spark, q))})
		}
		return parts, nil
	}
}

// tenfold has Bobbin run the six queries in small workers, at two scales.
func (b *bench) tenfold() (parts []part, err error) {
	if !b.has(bobbinSystem) {
		return []part{{}}, nil // No peer takes part, so the data is not worth generating.
	}
	for _, size := range []struct {
		scale float64
		name  string
	}{{10, bobbinName}, {1, scaleOneName}} {
		dir, err := b.tpchData(size.scale, "parquet")
		if err != nil {
			return nil, err
		}
		for i, q := range queries.TPCH(dir, "parquet") {
			j, err := b.queryJob(q)
			if err != nil {
				return nil, err
			}
			j.flags = slices.Concat(j.flags, []string{"--memory", fmt.Sprint(smallWorkerMiB, "MiB")})
			if i == len(parts) {
				parts = append(parts, part{name: q.Name})
			}
			parts[i].entrants = append(parts[i].entrants, j.entrant(bobbinSystem, size.name, b.runOnBobbin))
		}
	}
	return parts, nil
}

func (b *bench) combine() ([]entrant, error) {
	dir, err := b.tpchData(1, "parquet")
	if err != nil {
		return nil, err
	}
	items := filepath.Join(dir, "lineitem.parquet")
	q := queries.Query{
		Job: combineJob, Flags: []string{"--input", items}, Tables: []queries.Table{{Name: "lineitem", Path: items}},
		Select: `SELECT l_suppkey, l_shipmode, count(*) AS items, sum(l_extendedprice) AS price,
			min(l_shipdate) AS first_day, max(l_shipdate) AS last_day FROM lineitem GROUP BY l_suppkey, l_shipmode`,
	}
	j, err := b.queryJob(q)
	return b.engines(j, q, selectInSpark(b.lazySession(b.openSpark), q)), err
}

func (b *bench) pageRank() ([]entrant, error) {
	pages := b.size(1_000_000, 2000)
	edges, err := queries.GenerateGraph(context.Background(), pages, "parquet")
	if err != nil {
		return nil, err
	}
	q := queries.PageRank(edges, pageRankRounds)
	j, err := b.queryJob(q)
	j.checkReport = func(r e2e.Report) error { return queries.CheckReadOnce(r, pages*queries.EdgesPerPage) }
	return b.engines(j, q, rankInSpark(b.lazySession(b.openSpark), edges)), err
}
