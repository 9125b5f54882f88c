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
		{bobbinSystem, bobbinName, func() (float64, error) {
			c, err := b.startBobbin()
			if err != nil {
				return 0, err
			}
			return c.weighAndStop()
		}},
		{hadoopSystem, hadoopName, func() (float64, error) {
			c, err := b.startYARN()
			if err != nil {
				return 0, err
			}
			return c.weighAndStop()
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
			return b.bobbin.weighAndStop()
		}),
		j.entrant(hadoopSystem, hadoopName, func(j job, output string) (float64, error) {
			if _, err := b.runOnHadoop(j, output); err != nil {
				return 0, err
			}
			defer func() { b.yarn = nil }()
			return b.yarn.weighAndStop()
		}),
	}, err
}

func (d daemons) weighAndStop() (mib float64, err error) {
	defer d.stop()
	time.Sleep(settleTime)
	bytes, err := resident(strconv.Itoa(d.manager.Pid()), strconv.Itoa(d.node.Pid()))
	return float64(bytes) / (1 << 20), err
}

// resident adds up the resident bytes of processes and all their descendants. Shared pages count in each.
func resident(pids ...string) (bytes int, err error) {
	for _, pid := range pids {
		statm, err := os.ReadFile(filepath.Join("/proc", pid, "statm"))
		if err != nil {
			return 0, err
		}
		var size, pages int
		if _, err := fmt.Sscan(string(statm), &size, &pages); err != nil {
			return 0, err
		}
		below, err := resident(children(pid)...)
		if err != nil {
			return 0, err
		}
		bytes += pages*os.Getpagesize() + below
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
