// Package queries states in SQL what the table examples compute, makes their data, and
// checks their outputs against DuckDB's answers. Tests and the benchmark share it.
package queries

import (
	"embed"
	"fmt"
	"path/filepath"
	"strings"
)

// A Query is work on tables, for Bobbin and for an engine that takes SQL.
type Query struct {
	Name   string
	Tables []Table
	// Job is the folder of Bobbin's job in the repository, and Flags give "bobbin run" its inputs and parameters.
	Job   string
	Flags []string
	// Select gives the answer, after the statements of Before, which only DuckDB takes.
	Before, Select string
	// Ordered says that the order of the rows is part of the answer.
	Ordered bool
	// Tolerances say by how much the numbers in some columns may be off. All others must be exact.
	Tolerances map[string]float64
}

//go:embed sql
var sources embed.FS

func source(name string) string {
	text, err := sources.ReadFile("sql/" + name + ".sql")
	if err != nil {
		panic(err)
	}
	return string(text)
}

// TPCH returns the queries of examples/tpch, on the files that [GenerateTPCH] has put in dir.
func TPCH(dir, format string) (all []Query) {
	for _, c := range []struct{ number, tables string }{
		{"1", "lineitem"},
		{"3", "customer orders lineitem"},
		{"5", "region nation supplier customer orders lineitem"},
		{"6", "lineitem"},
		{"12", "orders lineitem"},
		{"18", "customer orders lineitem"},
	} {
		q := Query{
			Name: "Q" + c.number, Select: source("q" + c.number), Ordered: true,
			Job: "examples/tpch", Flags: []string{"--param", "query=" + c.number, "--param", "format=" + format},
			// Spark rounds a mean to six places.
			Tolerances: map[string]float64{"avg_qty": 1e-6, "avg_price": 1e-6, "avg_disc": 1e-6},
		}
		for name := range strings.FieldsSeq(c.tables) {
			path := filepath.Join(dir, name+"."+format)
			q.Tables, q.Flags = append(q.Tables, Table{name, path}), append(q.Flags, "--input", name+"="+path)
		}
		all = append(all, q)
	}
	return all
}

// PageRank returns some rounds of examples/pagerank, on a file of edges.
func PageRank(edges string, rounds int) Query {
	format := strings.TrimPrefix(filepath.Ext(edges), ".")
	return Query{
		Name: "PageRank", Tables: []Table{{"edges", edges}},
		Job:        "examples/pagerank",
		Flags:      []string{"--input", edges, "--param", "format=" + format, "--param", fmt.Sprint("rounds=", rounds)},
		Before:     source("pagerank_start") + strings.Repeat(source("pagerank_round"), rounds),
		Select:     "SELECT page, rank FROM ranks",
		Tolerances: map[string]float64{"rank": 1e-12},
	}
}
