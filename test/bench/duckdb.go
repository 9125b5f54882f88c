package main

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/test/tables/queries"
)

// DuckDB's guide to performance advises the last two for large outputs and for files that are opened more than once.
var duckDBSettings = settings{
	"threads":                  fmt.Sprint(cores),
	"memory_limit":             fmt.Sprint(totalMiB, "MiB"),
	"preserve_insertion_order": "false",
	"parquet_metadata_cache":   "true",
}

// runInDuckDB returns the seconds that the statements took within a new process.
func (b *bench) runInDuckDB(script string) (float64, error) {
	var setUp strings.Builder
	for name, value := range duckDBSettings.with(settings{"temp_directory": b.path("duckdb-spills")}) {
		fmt.Fprintf(&setUp, "SET %s = %s;\n", name, queries.Quote(value))
	}
	return queries.RunDuckDB(context.Background(), setUp.String()+script)
}

// duckDB returns an entrant that is timed as a whole command, as Bobbin is, and that also notes the time of its query alone.
func (b *bench) duckDB(j job, script func(file string) string) entrant {
	alone := &series{name: queryAloneName}
	e := j.entrant(duckDBSystem, duckDBName, func(_ job, output string) (float64, error) {
		file, err := onlyPart(output)
		if err != nil {
			return 0, err
		}
		return timed(func() error {
			seconds, err := b.runInDuckDB(script(file))
			alone.figures = append(alone.figures, seconds)
			return err
		})
	})
	e.aside = alone
	return e
}

// countInDuckDB returns an entrant for the word count j of text. DuckDB cannot read the few
// lines that are not UTF-8, so it skips them, and its output is checked against a count of the rest.
func (b *bench) countInDuckDB(j job, text []byte) (entrant, error) {
	var valid []byte
	for line := range bytes.Lines(text) {
		if utf8.Valid(line) {
			valid = append(valid, line...)
		}
	}
	var err error
	j.check, err = wordCountCheck(valid)
	return b.duckDB(j, func(file string) string {
		// The text has no white space but spaces and line breaks, and a split at one character is DuckDB's fastest.
		return fmt.Sprintf(`COPY (
			SELECT word, count(*) FROM (
				SELECT unnest(string_split(line, ' ')) AS word FROM read_csv(%s, columns = {line: 'TEXT'},
					auto_detect = false, header = false, delim = '\t', quote = '', escape = '', ignore_errors = true)
			) WHERE word <> '' GROUP BY word
		) TO %s (FORMAT csv, DELIMITER '\t', QUOTE '', ESCAPE '', HEADER false)`, queries.Quote(j.input), queries.Quote(file))
	}), err
}
