package main

import "fmt"

// Options for JVMs. Those that live for seconds are done sooner without the optimising compiler.
const (
	daemonJVM = "-Xmx512m -XX:+UseSerialGC"
	briefJVM  = "-Xmx400m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
	// The young generation is small, so that the sort buffer fits in the old one.
	taskJVM = "-Xms850m -Xmx850m -Xmn64m -XX:+UseSerialGC"
)

var yarnSettings = settings{
	"yarn.nodemanager.resource.memory-mb":                      fmt.Sprint(totalMiB),
	"yarn.nodemanager.resource.cpu-vcores":                     fmt.Sprint(cores + 1),
	"yarn.nodemanager.aux-services":                            "mapreduce_shuffle",
	"yarn.nodemanager.vmem-check-enabled":                      "false",
	"yarn.nodemanager.disk-health-checker.enable":              "false",
	"yarn.scheduler.minimum-allocation-mb":                     "128",
	"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms":  "100",
	"yarn.resourcemanager.connect.retry-interval.ms":           "500",
	"yarn.client.application-client-protocol.poll-interval-ms": "50",
}

// The scheduler counts only memory, as it does by default.
var queueSettings = settings{
	"yarn.scheduler.capacity.root.queues":                                      "default",
	"yarn.scheduler.capacity.root.default.capacity":                            "100",
	"yarn.scheduler.capacity.maximum-am-resource-percent":                      "0.5",
	"yarn.scheduler.capacity.node-locality-delay":                              "-1",
	"yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments": "100",
}

// With one split for each core, no map spills twice, and no reduce spills at all.
var mapReduceSettings = settings{
	"mapreduce.framework.name":                              "yarn",
	"yarn.app.mapreduce.am.resource.mb":                     fmt.Sprint(masterMiB),
	"yarn.app.mapreduce.am.command-opts":                    briefJVM,
	"yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "100",
	"mapreduce.client.completion.pollinterval":              "50",
	"mapreduce.map.memory.mb":                               fmt.Sprint(taskMiB),
	"mapreduce.reduce.memory.mb":                            fmt.Sprint(taskMiB),
	"mapreduce.map.java.opts":                               taskJVM,
	"mapreduce.reduce.java.opts":                            taskJVM,
	"mapreduce.map.speculative":                             "false",
	"mapreduce.reduce.speculative":                          "false",
	"mapreduce.job.reduces":                                 fmt.Sprint(cores),
	"mapreduce.job.reduce.slowstart.completedmaps":          "1.0",
	"mapreduce.task.io.sort.mb":                             "600",
	"mapreduce.map.sort.spill.percent":                      "0.99",
	"mapreduce.reduce.shuffle.input.buffer.percent":         "0.8",
	"mapreduce.reduce.shuffle.memory.limit.percent":         "0.5",
	"mapreduce.reduce.shuffle.merge.percent":                "0.99",
	"mapreduce.reduce.input.buffer.percent":                 "0.8",
	"mapreduce.fileoutputcommitter.algorithm.version":       "2",
	"io.file.buffer.size":                                   "131072",
}

// A job with no more input than uberBytes runs inside its master.
const uberBytes = 1_000_000

var uberSettings = settings{
	"mapreduce.job.ubertask.enable": "true",
	"mapreduce.job.reduces":         "1",
	"mapreduce.map.memory.mb":       fmt.Sprint(masterMiB),
	"mapreduce.reduce.memory.mb":    fmt.Sprint(masterMiB),
	"mapreduce.task.io.sort.mb":     "8",
}

var shellFlags = []string{
	"-master_memory", fmt.Sprint(masterMiB), "-container_memory", fmt.Sprint(noOpMiB),
	"-container_vcores", "1", "-shell_command", noOp,
}

var schedulerJVM = fmt.Sprintf("-Xms%[1]dm -Xmx%[1]dm -XX:+UseParallelGC", totalMiB)

const dominantResources = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"

// The scheduler counts cores as well as memory, as Bobbin's does. A heartbeat assigns
// too few containers to fill its node: a full node costs a failed search and a reservation.
var schedulerSettings = settings{
	"yarn.scheduler.capacity.resource-calculator":                              dominantResources,
	"yarn.scheduler.capacity.schedule-asynchronously.enable":                   "false",
	"yarn.scheduler.capacity.per-node-heartbeat.multiple-assignments-enabled":  "true",
	"yarn.scheduler.capacity.per-node-heartbeat.maximum-container-assignments": "4",
	"yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments": "4",
	"yarn.scheduler.capacity.node-locality-delay":                              "-1",
	"yarn.scheduler.capacity.maximum-applications":                             "10000000",
	"yarn.scheduler.capacity.maximum-am-resource-percent":                      "1",
	"yarn.scheduler.capacity.user-limit-factor":                                "-1",
}
