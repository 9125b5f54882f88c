package queries

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"math/big"
	"os"
	"slices"
	"strconv"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// An Answer is the rows that an output must hold.
type Answer struct {
	query  Query
	header []string
	rows   [][]string
}

// ReadAnswer reads the file that the query's [Query.Script] has written.
func (q Query) ReadAnswer(file string) (Answer, error) {
	header, rows, err := q.read([]string{file})
	if err == nil && len(rows) == 0 {
		err = errors.New("DuckDB's answer has no rows, so there is nothing to compare: use more data")
	}
	return Answer{q, header, rows}, err
}

// Check fails unless the CSV files, in this order, hold the answer.
func (a Answer) Check(parts []string) error {
	header, rows, err := a.query.read(parts)
	switch {
	case err != nil:
		return err
	case !slices.Equal(header, a.header):
		return fmt.Errorf("it has the columns %q, and DuckDB %q", header, a.header)
	case len(rows) != len(a.rows):
		return fmt.Errorf("it has %d rows, and DuckDB %d", len(rows), len(a.rows))
	}
	for i, row := range rows {
		for j, column := range header {
			if !agree(row[j], a.rows[i][j], a.query.Tolerances[column]) {
				return fmt.Errorf("row %d differs in %s: it is %q, and DuckDB's %q", i+1, column, row, a.rows[i])
			}
		}
	}
	return nil
}

// read sorts the rows if their order is no part of the answer.
func (q Query) read(parts []string) (header []string, rows [][]string, err error) {
	for _, part := range parts {
		file, err := os.Open(part)
		if err != nil {
			return nil, nil, err
		}
		all, err := csv.NewReader(file).ReadAll()
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", part, err)
		}
		if len(all) == 0 {
			continue
		}
		if header != nil && !slices.Equal(all[0], header) {
			return nil, nil, fmt.Errorf("%s has the columns %q, and the part before it %q", part, all[0], header)
		}
		header, rows = all[0], append(rows, all[1:]...)
	}
	if !q.Ordered {
		slices.SortFunc(rows, slices.Compare)
	}
	return header, rows, nil
}

// agree takes 1.50 for 1.5, since the engines give a decimal different scales.
func agree(got, want string, tolerance float64) bool {
	if got == want {
		return true
	}
	if tolerance > 0 {
		x, errX := strconv.ParseFloat(got, 64)
		y, errY := strconv.ParseFloat(want, 64)
		return errX == nil && errY == nil && math.Abs(x-y) <= tolerance
	}
	x, okX := new(big.Rat).SetString(got)
	y, okY := new(big.Rat).SetString(want)
	return okX && okY && x.Cmp(y) == 0
}

// CheckReadOnce fails unless a job has read as many records as its input has.
func CheckReadOnce(report e2e.Report, records int) error {
	if read := report.Counters["input"]["records"]; read != int64(records) {
		return fmt.Errorf("the job read %d records of input, which has %d", read, records)
	}
	return nil
}
