package nodeagent

import (
	"strconv"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/resource"
)

func TestConfigFaultsNameTheirLine(t *testing.T) {
	ca := strconv.Quote(must(auth.NewAuthority()).PEM())
	base := "name: a\ndata_dir: /data\naddresses: [https://127.0.0.1:1]\ncertificate: a.pem\nca: " + ca + "\n"
	for line, want := range map[string]string{
		"resources: {memory: 4GiB, cpu: 2, resources: {gpu: 1}}": "",
		"limits: {max_pids: 100}":                                "",
		"listen: '[::1]:0'":                                      "",
		"listen: 8041":                                           "a host and a port",
		"advertise: http://a:1":                                  "https://host:port",
		"rack: row 1":                                            "without spaces",
		"log_dir: /data/":                                        "a folder of their own",
		"isolation: none":                                        "cgroup, monitor and auto",
		"resources: {resources: {gpu: -1}}":                      "count of gpu",
		"uids: {first: 1}":                                       "between 1000 and",
		"uids: {first: 60000}":                                   "65534",
		"uids: {first: 2100000000}":                              "without a Unix account",
		"devices: {gpu: {files: [/dev/a, /dev/b], shared: [/dev/c]}}":         "",
		"devices: {gpu: {shared: [/dev/c]}}":                                  "list from 1 to",
		"devices: {gpu: {files: [nvidia0]}}":                                  "absolute path",
		"devices: {gpu: {files: [/dev/a]}, tpu: {files: [/dev/a]}}":           "listed twice",
		"devices: {gpu: {files: [/dev/a]}}\nresources: {resources: {gpu: 2}}": "leave the count out",
		"limits: {pids: 200, max_pids: 100}":                                  "max_pids",
		"limits: {grace: -1s}":                                                "above zero",
		"health: {script: ['']}":                                              "name a program",
		"retention: {log_ages: 1h}":                                           `did you mean "log_age"`,
	} {
		var c Config
		err := config.Decode("node.yaml", []byte(base+line), &c)
		namesCauseAndLine := err != nil && strings.Contains(err.Error(), want) && strings.Contains(err.Error(), "node.yaml:6")
		if want == "" && err != nil || want != "" && !namesCauseAndLine {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestCapacityDefaultsToTheHost(t *testing.T) {
	const reserve = 64 * resource.MiB
	c := Config{DataDir: t.TempDir(), Reserve: reserve, Resources: resource.Resource{CPU: 500}}
	got, total := must(c.capacity()), must(hostMemory())
	if got.CPU != 500 || got.Disk == 0 || got.Memory > total-reserve || got.Memory <= total-reserve-resource.MiB {
		t.Errorf("a host with %v offers %v", total, got)
	}
	if _, err := HostResources(total); err == nil {
		t.Error("a reserve of all the memory was accepted")
	}
}
