// Kmeans is an iterative framework. In each round, every task assigns the points
// of one file to the nearest centre, and the master moves the centres to the means,
// until none moves. A file has one point on each line, as "x y".
//
//	bobbin submit ./examples/kmeans --file examples/kmeans/points -- 2
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math/cmplx"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk"
)

const (
	maxRounds = 50
	sumsFile  = "sums.json"
)

type point struct{ X, Y float64 }

func (p point) distance(q point) float64 { return cmplx.Abs(complex(p.X-q.X, p.Y-q.Y)) }

// A sum adds up the points that are nearest to one centre.
type sum struct{ X, Y, N float64 }

func main() {
	if len(os.Args) != 3 || os.Args[1] != "assign" {
		amsdk.Main(cluster)
	}
	if err := assign(os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

// cluster is the master. It starts from the first points of the first file.
func cluster(ctx context.Context, m *amsdk.Master) error {
	k, err := strconv.Atoi(os.Args[len(os.Args)-1])
	files, _ := filepath.Glob("points/*") // The pattern is valid.
	if err != nil || k < 1 || len(files) == 0 {
		return errors.New("bring a folder called points with --file, and give the number of centres")
	}
	centres, err := readPoints(files[0])
	if err != nil {
		return err
	}
	centres = centres[:min(k, len(centres))]
	runner := amsdk.NewRunner(m)
	for round := 1; round <= maxRounds; round++ {
		moved, err := step(ctx, m, runner, fmt.Sprint("round-", round), files, centres)
		if err != nil {
			return err
		}
		runner.SetStatus(fmt.Sprintf("after %d rounds the centres are %.2f", round, moved))
		if slices.Equal(moved, centres) {
			return nil
		}
		centres = moved
	}
	return fmt.Errorf("the centres still move after %d rounds", maxRounds)
}

// step runs one round, and returns the new centres.
func step(ctx context.Context, m *amsdk.Master, runner *amsdk.Runner, name string, files []string, centres []point) ([]point, error) {
	launch, err := m.Program("self", "assign")
	if err != nil {
		return nil, err
	}
	launch.Outputs = []string{sumsFile}
	if launch.Input, err = json.Marshal(centres); err != nil {
		return nil, err
	}
	group := runner.Group(amsdk.GroupConfig{Name: name, Launch: launch, Retries: 1})
	for _, file := range files {
		group.Add(amsdk.Task{ID: file, Args: []string{file}})
	}
	sums := map[string][]sum{}
	err = runner.Run(ctx, func(result amsdk.Result) (err error) {
		if result.Err != nil {
			return result.Err
		}
		sums[result.Task.ID], err = readSums(ctx, m, result)
		return err
	})
	if err != nil {
		return nil, err
	}
	moved := slices.Clone(centres)
	for i := range moved {
		var total sum
		for _, file := range files { // in a fixed order, since rounding depends on it
			part := sums[file][i]
			total = sum{total.X + part.X, total.Y + part.Y, total.N + part.N}
		}
		if total.N > 0 {
			moved[i] = point{total.X / total.N, total.Y / total.N}
		}
	}
	return moved, nil
}

func readSums(ctx context.Context, m *amsdk.Master, result amsdk.Result) (sums []sum, err error) {
	outputs, err := m.Outputs(ctx, result.Status)
	if err != nil {
		return nil, err
	}
	data, err := fs.ReadFile(outputs, sumsFile)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &sums)
	return sums, err
}

// assign is the task. The centres are its standard input.
func assign(file string) error {
	var centres []point
	if err := json.NewDecoder(os.Stdin).Decode(&centres); err != nil {
		return err
	}
	points, err := readPoints(file)
	if err != nil {
		return err
	}
	sums := make([]sum, len(centres))
	for _, p := range points {
		nearest := 0
		for i, centre := range centres {
			if p.distance(centre) < p.distance(centres[nearest]) {
				nearest = i
			}
		}
		s := sums[nearest]
		sums[nearest] = sum{s.X + p.X, s.Y + p.Y, s.N + 1}
	}
	data, err := json.Marshal(sums)
	if err != nil {
		return err
	}
	return os.WriteFile(sumsFile, data, 0o644)
}

func readPoints(file string) (points []point, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		var p point
		if _, err := fmt.Sscan(line, &p.X, &p.Y); err != nil {
			return nil, fmt.Errorf("%s:%d: want two numbers: %w", file, len(points)+1, err)
		}
		points = append(points, p)
	}
	if len(points) == 0 {
		return nil, fmt.Errorf("%s holds no points", file)
	}
	return points, nil
}
