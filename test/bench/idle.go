package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// settleTime passes between a cluster's last work and the reading of its memory.
const settleTime = 3 * time.Second

func (b *bench) idle() ([]entrant, error) {
	return []entrant{
		{system: bobbinSystem, name: bobbinName, run: func() (float64, error) {
			c, err := b.startBobbin()
			if err != nil {
				return 0, err
			}
			return c.measureMemoryAndStop()
		}},
		{system: hadoopSystem, name: hadoopName, run: func() (float64, error) {
			c, err := b.startYARN()
			if err != nil {
				return 0, err
			}
			return c.measureMemoryAndStop()
		}},
	}, nil
}

// rested is idle for daemons that have run the small job.
func (b *bench) rested() ([]entrant, error) {
	j, err := b.smallWordCount()
	return []entrant{
		j.entrant(bobbinSystem, bobbinName, func(j job, output string) (float64, error) {
			if _, err := b.runOnBobbin(j, output); err != nil {
				return 0, err
			}
			defer func() { b.bobbin = nil }()
			return b.bobbin.measureMemoryAndStop()
		}),
		j.entrant(hadoopSystem, hadoopName, func(j job, output string) (float64, error) {
			if _, err := b.runOnHadoop(j, output); err != nil {
				return 0, err
			}
			defer func() { b.yarn = nil }()
			return b.yarn.measureMemoryAndStop()
		}),
	}, err
}

func (d daemons) measureMemoryAndStop() (mib float64, err error) {
	defer d.stop()
	time.Sleep(settleTime)
	bytes, err := proportionalMemory(strconv.Itoa(d.manager.Pid()), strconv.Itoa(d.node.Pid()))
	return float64(bytes) / (1 << 20), err
}

// proportionalMemory adds up the proportional set size (PSS) of processes and all their
// descendants. It includes mapped files, and divides each shared page among its sharers.
func proportionalMemory(pids ...string) (bytes int, err error) {
	for _, pid := range pids {
		path := filepath.Join("/proc", pid, "smaps_rollup")
		rollup, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		kib, err := strconv.Atoi(find(`(?m)^Pss: +(\d+) kB$`, string(rollup)))
		if err != nil {
			return 0, fmt.Errorf("read %s: %w", path, err)
		}
		below, err := proportionalMemory(children(pid)...)
		if err != nil {
			return 0, err
		}
		bytes += kib<<10 + below
	}
	return bytes, nil
}

func children(parent string) (pids []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if status, _ := os.ReadFile(file); strings.Contains(string(status), "\nPPid:\t"+parent+"\n") {
			pids = append(pids, filepath.Base(filepath.Dir(file)))
		}
	}
	return pids
}
