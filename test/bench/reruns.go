package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/peers"
	"github.com/bobbin-run/bobbin/test/tables/queries"
)

var reruns = []string{keepingName, unchangedName, addedName}

// rerunTargets measure against the full run, which is the entrant called Bobbin.
func rerunTargets(afterAdding float64) []target {
	return []target{{keepingName, -1.1}, {unchangedName, -1.0 / 20}, {addedName, -1 / afterAdding}}
}

// A growingInput is a folder in which "old" has all files but one, and "new" has the last.
type growingInput struct {
	dir   string
	files int
}

func (b *bench) growingInput(name string) (growingInput, error) {
	in := growingInput{b.path(name), b.size(100, 4)}
	for _, folder := range []string{"old", "new"} {
		if err := os.MkdirAll(filepath.Join(in.dir, folder), 0o755); err != nil {
			return in, err
		}
	}
	return in, nil
}

func (in growingInput) file(i int, extension string) string {
	folder := "old"
	if i == in.files-1 {
		folder = "new"
	}
	return filepath.Join(in.dir, folder, fmt.Sprintf("%03d.%s", i, extension))
}

// rerunsOf takes a job whose last flag names all of a growing input.
func (b *bench) rerunsOf(j job) []entrant {
	whole := append(slices.Clone(j.flags), "--incremental")
	older := slices.Clone(whole)
	older[len(older)-2] += "/old"
	with := func(flags []string) job {
		changed := j
		changed.flags = flags
		return changed
	}
	// after times an incremental run that finds only what a run with the given flags has kept.
	after := func(earlier []string) func(job, string) (float64, error) {
		return func(_ job, output string) (float64, error) {
			if err := b.needBobbin(); err != nil {
				return 0, err
			}
			err := peers.Run(b.bobbin.command("cache", "clear"))
			if err == nil && earlier != nil {
				_, err = b.runOnBobbin(with(earlier), output)
			}
			if err == nil {
				err = os.RemoveAll(output)
			}
			if err != nil {
				return 0, err
			}
			return b.runOnBobbin(with(whole), output)
		}
	}
	return []entrant{
		j.entrant(bobbinSystem, bobbinName, b.runOnBobbin), j.entrant(bobbinSystem, keepingName, after(nil)),
		j.entrant(bobbinSystem, unchangedName, after(whole)), j.entrant(bobbinSystem, addedName, after(older)),
	}
}

func (b *bench) countAgain() ([]entrant, error) {
	dictionary, err := e2e.Dictionary()
	if err != nil {
		return nil, err
	}
	in, err := b.growingInput("texts")
	if err != nil {
		return nil, err
	}
	var all []byte
	for i, size := 0, b.size(10_000_000, 50_000); i < in.files; i++ {
		text := dictionary[i*(len(dictionary)-size)/in.files:][:size]
		text = text[:bytes.LastIndexByte(text, '\n')+1]
		all = append(all, text...)
		if err := os.WriteFile(in.file(i, "txt"), text, 0o644); err != nil {
			return nil, err
		}
	}
	check, err := wordCountCheck(all)
	return b.rerunsOf(job{name: "wordcount", input: in.dir, flags: []string{"--input", in.dir}, check: check}), err
}

// queryAgain has the rows of scale 1 five times over, a twentieth of them in each file.
func (b *bench) queryAgain() ([]entrant, error) {
	const distinct = 20
	dir, err := b.tpchData(1, "parquet")
	if err != nil {
		return nil, err
	}
	in, err := b.growingInput("lineitems")
	if err != nil {
		return nil, err
	}
	q := queries.TPCH(dir, "parquet")[0]
	var script strings.Builder
	for i := range in.files {
		fmt.Fprintf(&script, "COPY (FROM %s WHERE l_orderkey %% %d = %d) TO %s;\n",
			queries.Quote(q.Tables[0].Path), distinct, i%distinct, queries.Quote(in.file(i, "parquet")))
	}
	if _, err := b.runInDuckDB(script.String()); err != nil {
		return nil, err
	}
	q.Tables[0].Path, q.Flags[len(q.Flags)-1] = in.dir+"/*/*.parquet", "lineitem="+in.dir
	j, err := b.queryJob(q)
	return b.rerunsOf(j), err
}
