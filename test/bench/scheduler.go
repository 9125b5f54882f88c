package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
)

// The shape of the scheduler's workload, beside its number of nodes.
const (
	nodesPerParent   = 250
	leavesPerParent  = 25
	containersPerApp = 4
)

const workloadFile = "workload.txt"

func (b *bench) schedulerNodes() int { return b.size(10_000, 500) }

// workload describes a cluster with as many applications as nodes, which ask for
// a third of its cores. So a scheduler has to grant every ask. The lines are:
//
//	parent NAME
//	leaf NAME   (of the parent above it)
//	node NAME RACK MIB CORES
//	app QUEUE USER CONTAINERS MIB CORES
//
// Siblings have equal capacities, and any queue or user may borrow what is free.
func workload(nodes int) string {
	var text strings.Builder
	parents := nodes / nodesPerParent
	for parent := range parents {
		fmt.Fprintf(&text, "parent p%d\n", parent)
		for leaf := range leavesPerParent {
			fmt.Fprintf(&text, "leaf q%d\n", leaf)
		}
	}
	for node := range nodes {
		fmt.Fprintf(&text, "node n%d r%d 49152 16\n", node, node/40)
	}
	random, sizes := rand.New(rand.NewPCG(1, 2)), []string{"1024 1", "2048 1", "8192 1", "1024 2", "4096 2"}
	for range nodes {
		fmt.Fprintf(&text, "app p%d.q%d user%d %d %s\n",
			random.IntN(parents), random.IntN(leavesPerParent), random.IntN(5), containersPerApp, sizes[random.IntN(len(sizes))])
	}
	return text.String()
}

// A grantRound has a scheduler grant the workload, once.
type grantRound func() (allocations int, seconds float64, err error)

func (b *bench) schedulers() ([]entrant, error) {
	want := b.schedulerNodes() * containersPerApp
	rate := func(grant grantRound) func() (float64, error) {
		return func() (float64, error) {
			allocations, seconds, err := grant()
			if err == nil && allocations != want {
				err = fmt.Errorf("it granted %d containers of %d", allocations, want)
			}
			return float64(allocations) / seconds, err
		}
	}
	return []entrant{
		{system: bobbinSystem, name: bobbinName, run: rate(b.grantOnBobbin)},
		{system: hadoopSystem, name: capacityName, run: rate(b.grantOnHadoop())},
	}, os.WriteFile(b.path(workloadFile), []byte(workload(b.schedulerNodes())), 0o644)
}

// grantOnBobbin goes through a benchmark of the scheduler's package, which only the ResourceManager may import.
func (b *bench) grantOnBobbin() (allocations int, seconds float64, err error) {
	flags := []string{"-test.run=^$", "-test.bench=^BenchmarkWorkload$", "-test.benchtime=1x", "-workload", b.path(workloadFile)}
	output, err := exec.Command(b.path("scheduler.test"), flags...).CombinedOutput()
	var nanoseconds float64
	if err == nil {
		_, err = fmt.Sscanf(find(`(\d+ ns/op\s+\d+) allocations`, string(output)), "%g ns/op %d", &nanoseconds, &allocations)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("%w\n%s", err, output)
	}
	return allocations, nanoseconds / 1e9, nil
}

// grantOnHadoop keeps one JVM for all rounds, so that the warm-up compiles the scheduler.
func (b *bench) grantOnHadoop() grantRound {
	open := b.lazySession(func() (*session, error) {
		c, err := b.newYARN()
		if err != nil {
			return nil, err
		}
		c.Jars += string(os.PathListSeparator) + b.path("hadoop.jar")
		args := append([]string{"bench.hadoop.Scheduling", b.path(workloadFile)}, schedulerSettings.list()...)
		return openSession(c.java(schedulerJVM, args...))
	})
	return func() (allocations int, seconds float64, err error) {
		s, err := open()
		if err != nil {
			return 0, 0, err
		}
		reply, err := s.ask("grant")
		if err == nil {
			_, err = fmt.Sscan(reply, &allocations, &seconds)
		}
		return allocations, seconds, err
	}
}
