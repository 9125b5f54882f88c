//go:build prometheus

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/rm"
	"github.com/bobbin-run/bobbin/test/etcdtest"
	"github.com/bobbin-run/bobbin/test/peers"
)

const monitoringFolder = "../../deploy/monitoring/"

func TestTheAlertRulesPassTheirTests(t *testing.T) {
	promtool, err := peers.InstallPromtool(t.Context())
	if err == nil {
		err = peers.Run(exec.CommandContext(t.Context(), promtool, "test", "rules", monitoringFolder+"alerts_test.yml"))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestPrometheusScrapesAcrossAFailover(t *testing.T) {
	sh := NewShell(t)
	c := sh.InitCluster(2, "--managers", "2", "--etcd", etcdtest.Start(t))
	p := startPrometheus(t, sh, c)
	c.Manager.Start()
	c.Manager.Await("now the active one")
	for _, daemon := range append(c.Standbys, c.Nodes...) {
		daemon.Start()
	}
	c.AwaitNodes(2)
	c.Admin.Must("exec", "--", "true")

	// Every metric that the alerts and the dashboard name exists, with the labels that they ask for.
	queries := p.dashboardQueries()
	selectors := regexp.MustCompile(`bobbin_\w+(\{[^}]*\})?`)
	for _, selector := range selectors.FindAllString(p.read(monitoringFolder+"alerts.yml")+strings.Join(queries, " "), -1) {
		p.await(selector)
	}
	for _, query := range queries {
		if _, err := p.query(query); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
	p.await(`count(up == 1) == 4 and count(bobbin_node_ready{instance=~"node-[12]"} == 1) == 2`)

	c.Manager.Stop(syscall.SIGKILL)
	p.await(`count(up == 0) == 2 and count(bobbin_rm_active == 1) == 1`)
	// Each node has new samples, in the series that it had before.
	p.await(`count(timestamp(bobbin_node_ready) > time() - 3) == 2`)
	p.await(`count(count_over_time(bobbin_node_ready[1h])) == 2`)

	c.Nodes[0].Signal(syscall.SIGSTOP)
	defer c.Nodes[0].Signal(syscall.SIGCONT)
	p.await(`bobbin_node_up{node="node-1"} == 0 and on() bobbin_node_ready{node="node-2"}`)
}

type prometheus struct {
	t       *testing.T
	address string
}

// startPrometheus gives a cluster that has not started a credential for metrics, and scrapes it with
// the manual's config.
func startPrometheus(t *testing.T, sh *Shell, c *Cluster) *prometheus {
	p := &prometheus{t: t}
	config := p.read(monitoringFolder + "prometheus.yml")
	if !strings.Contains(p.read("../../docs/monitoring.md"), "```yaml\n"+config+"```") {
		t.Fatal("docs/monitoring.md does not show prometheus.yml as it is")
	}
	token := sh.Must("admin", "metrics-token")
	for i, manager := range []*Daemon{c.Manager, c.Standbys[0]} {
		manager.Append(fmt.Sprintf("metrics_token_hash: %q", auth.Hash(strings.TrimSpace(token))))
		own, err := rm.Load(sh.Path(manager.Config))
		p.check(err)
		config = strings.Replace(config, []string{"a", "b"}[i]+".example.org:8032", own.Listen, 1)
	}
	if strings.Contains(config, "example.org") {
		t.Fatalf("the config names a host that is not the test's:\n%s", config)
	}
	var client struct{ CA string }
	p.check(yaml.Unmarshal([]byte(sh.Read("cluster/"+cluster.AdminFile)), &client))
	sh.Write("bobbin-ca.pem", client.CA)
	sh.Write("bobbin.token", token)
	sh.Write("alerts.yml", p.read(monitoringFolder+"alerts.yml"))
	sh.Write("prometheus.yml", config+"global: {scrape_interval: 5s}\n")

	program, err := peers.InstallPrometheus(t.Context())
	p.check(err)
	addresses, err := peers.FreeAddresses(1)
	p.check(err)
	p.address = addresses[0]
	server, err := peers.Start(exec.Command(program, "--web.listen-address", p.address), sh.Path("prometheus.log"))
	p.check(err)
	t.Cleanup(server.Stop)
	return p
}

func (p *prometheus) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *prometheus) read(file string) string {
	text, err := os.ReadFile(file)
	p.check(err)
	return string(text)
}

// dashboardQueries returns the panels' queries, with Grafana's variables filled in.
func (p *prometheus) dashboardQueries() (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	p.check(json.Unmarshal([]byte(p.read(monitoringFolder+"dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$queue", ".*", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		p.t.Fatal("the dashboard has no queries")
	}
	return queries
}

// query returns the number of series in the result.
func (p *prometheus) query(query string) (int, error) {
	response, err := http.Get("http://" + p.address + "/api/v1/query?query=" + url.QueryEscape(query))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error == "" {
		return len(answer.Data.Result), err
	}
	return 0, fmt.Errorf("the query failed: %s", answer.Error)
}

func (p *prometheus) await(query string) {
	p.t.Helper()
	Eventually(p.t, "Prometheus has "+query, func() bool {
		series, _ := p.query(query) // It refuses queries while it starts.
		return series > 0
	})
}
