package observe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protodelim"
)

// NodeMetrics is the ResourceManager's route with the metrics of all nodes.
const NodeMetrics = Metrics + "/nodes"

const (
	// Prometheus gives a scrape ten seconds by default.
	gatherTimeout  = 8 * time.Second
	nodeTimeout    = 3 * time.Second
	nodesAtOnce    = 128
	maxNodeMetrics = 1 << 20 // bytes from one node
)

// A Node is where one node's metrics are.
type Node struct {
	Name, Host string
	Transport  http.RoundTripper
}

// ServeNodes answers with the nodes' own metrics, each with the label "node", and a gauge that says
// which nodes answered. It leaves out those of Go's runtime, which are most of them.
func ServeNodes(w http.ResponseWriter, r *http.Request, nodes []Node) {
	ctx, cancel := context.WithTimeout(r.Context(), gatherTimeout)
	defer cancel()
	var (
		fetches  errgroup.Group
		mu       sync.Mutex
		families = map[string]*dto.MetricFamily{}
		up       Scrape
	)
	fetches.SetLimit(nodesAtOnce)
	for _, node := range nodes {
		fetches.Go(func() error {
			own, err := node.fetch(ctx)
			mu.Lock()
			defer mu.Unlock()
			up.Flag("node_up", "1 if the node gave its metrics to the ResourceManager.", err == nil, "node", node.Name)
			for _, family := range own {
				if earlier := families[family.GetName()]; earlier != nil {
					earlier.Metric = append(earlier.Metric, family.Metric...)
				} else {
					families[family.GetName()] = family
				}
			}
			return nil
		})
	}
	_ = fetches.Wait() // A node's failure shows in its gauge.
	registry := prometheus.NewRegistry()
	registry.MustRegister(scraped(up))
	fetched := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		return slices.Collect(maps.Values(families)), nil
	})
	// One node's malformed metric must not fail the scrape of the others.
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}
	promhttp.HandlerFor(prometheus.Gatherers{registry, fetched}, options).ServeHTTP(w, r)
}

func (n Node) fetch(ctx context.Context) (families []*dto.MetricFamily, err error) {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+n.Host+Metrics, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", string(expfmt.NewFormat(expfmt.TypeProtoDelim)))
	response, err := n.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("node %s answered %s", n.Name, response.Status)
	}
	// This reader refuses a length beyond the limit before it allocates that much.
	messages := protodelim.UnmarshalOptions{MaxSize: maxNodeMetrics}
	for body := bufio.NewReader(io.LimitReader(response.Body, maxNodeMetrics)); ; {
		family := &dto.MetricFamily{}
		if err := messages.UnmarshalFrom(body, family); errors.Is(err, io.EOF) {
			return families, nil
		} else if err != nil {
			return nil, err
		}
		if strings.HasPrefix(family.GetName(), "go_") {
			continue
		}
		for _, metric := range family.Metric {
			metric.Label = append(metric.Label, &dto.LabelPair{Name: new("node"), Value: &n.Name})
		}
		families = append(families, family)
	}
}
