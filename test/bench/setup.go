package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/test/peers"
)

// printSetup prints what a reader needs to judge the figures: the machine, and each system's version and settings.
func (b *bench) printSetup(w io.Writer) (err error) {
	line := func(what, format string, args ...any) {
		fmt.Fprintf(w, "| %s | %s |\n", what, fmt.Sprintf(format, args...))
	}
	output := func(args ...string) string {
		text, failure := exec.Command(args[0], args[1:]...).Output()
		if failure != nil {
			err = fmt.Errorf("%s: %w", strings.Join(args, " "), failure)
		}
		return string(text)
	}
	version := func(tool string) string { return find(`^(.*)`, output(tool, "--version")) }
	each := func(s settings) string { return "`" + strings.Join(s.list(), "`, `") + "`" }
	words := func(args []string) string { return strings.Join(args, " ") }
	noOps, shellNoOps := b.noOpCounts()

	fmt.Fprintln(w, "\n| Setup | |\n|---|---|")
	line("Machine", "%s, Linux %s", hardware(), strings.TrimSpace(output("uname", "-r")))
	line("Every job", "%d tasks at once in %d MiB, on the local file system", cores, totalMiB)
	line("Every scheduler", "%d nodes, as many applications that ask for %d containers each, %d leaf queues; "+
		"timed from the first ask to the last grant",
		b.schedulerNodes(), containersPerApp, b.schedulerNodes()/nodesPerParent*leavesPerParent)
	if b.has(bobbinSystem) {
		doctor := output(b.path("bobbin"), "doctor")
		release := find(`Version: +(.*)`, output(b.path("bobbin"), "version"))
		line("Bobbin", "%s, built with %s; engine %s; daemons with TLS and durable state", release, runtime.Version(), b.engine)
		line("Bobbin's isolation", "%s, with %s", find(`Isolation: (.*)`, doctor), find(`(?m)^(\w+) +yes `, doctor))
		line("Bobbin's settings", "`resources: %s`, `bobbin run %s`, `bobbin exec -n %d %s -- %s`",
			nodeResources, words(runFlags), noOps, words(execFlags), noOp)
	}
	if b.has(hadoopSystem) || b.has(sparkSystem) {
		line("Java", "%s", version("java"))
	}
	if b.has(hadoopSystem) {
		line("Hadoop", "%s, without its native library, TLS, recovery or isolation; daemons `%s`, clients `%s`",
			peers.HadoopVersion, daemonJVM, briefJVM)
		line("YARN", "%s", each(yarnSettings.with(queueSettings)))
		line("MapReduce", "one split for each core, %s", each(mapReduceSettings))
		line("MapReduce, 20 kB", "%s", each(uberSettings))
		line("CapacityScheduler", "`%s`, logging off, %s", schedulerJVM, each(schedulerSettings))
		line("Distributed shell", "%s, `-num_containers %d %s`", peers.ShellVersion, shellNoOps, words(shellFlags))
	}
	if b.has(sparkSystem) {
		line("Spark", "%s, %s", peers.SparkVersion, each(sparkSettings))
	}
	if b.needsDuckDB() {
		line("DuckDB", "%s, in a new Python process for each run, %s", peers.DuckDBVersion, each(duckDBSettings))
	}
	if b.has(schedulersSystem) && b.hasRow("noop") {
		line("Other schedulers", "%s, nomad==%s", strings.Join(peers.Schedulers, ", "), peers.NomadVersion)
	}
	if b.has(plainSystem) {
		line("sort", "%s, `LC_ALL=C sort %s`", version("sort"), words(sortFlags))
		line("xargs", "%s, `xargs %s` of %d lines", version("xargs"), words(xargsFlags), noOps)
	}
	return err
}

func hardware() string {
	cpus, _ := os.ReadFile("/proc/cpuinfo") // What is not known stays blank.
	memory, _ := os.ReadFile("/proc/meminfo")
	kib, _ := strconv.ParseFloat(find(`MemTotal: +(\d+)`, string(memory)), 64)
	return fmt.Sprintf("%d cores of %s, %.0f GiB", runtime.NumCPU(), find(`(?s)model name\s*: ([^\n]*).*`, string(cpus)), kib/(1<<20))
}

// find lists the pattern's first group, of every match in text.
func find(pattern, text string) string {
	var groups []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return strings.Join(groups, ", ")
}
