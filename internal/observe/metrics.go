package observe

import (
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/version"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const prefix = "bobbin_"

// A Scrape gathers the metrics of one moment. Names are given without the prefix "bobbin_", and
// labels as name, value, name, value.
type Scrape struct{ metrics []prometheus.Metric }

// Gauge adds a value that goes up and down.
func (s *Scrape) Gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Flag adds a gauge that is 1 or 0.
func (s *Scrape) Flag(name, help string, on bool, labels ...string) {
	value := 0.0
	if on {
		value = 1
	}
	s.Gauge(name, help, value, labels...)
}

// Counter adds a value that only grows while the process lives.
func (s *Scrape) Counter(name, help string, value float64, labels ...string) {
	s.add(prometheus.CounterValue, name+"_total", help, value, labels)
}

// An Amount is memory and CPU, such as a [pb.Resource] or a [pb.Use].
type Amount interface {
	GetMemoryBytes() int64
	GetMillicores() int64
}

// Amount adds two gauges, NAME_memory_bytes and NAME_cpu_cores. Their help texts are what, after
// the word "Memory" or "Cores".
func (s *Scrape) Amount(name, what string, amount Amount, labels ...string) {
	s.Gauge(name+"_memory_bytes", "Memory "+what, float64(amount.GetMemoryBytes()), labels...)
	s.Gauge(name+"_cpu_cores", "Cores "+what, float64(amount.GetMillicores())/1000, labels...)
}

// Exits adds a counter of ended containers for each reason.
func (s *Scrape) Exits(name string, counts map[pb.ExitReason]int64) {
	for number, reason := range pb.ExitReason_name {
		if number != 0 {
			label := strings.ToLower(strings.TrimPrefix(reason, "EXIT_REASON_"))
			s.Counter(name, "Containers that have ended.", float64(counts[pb.ExitReason(number)]), "reason", label)
		}
	}
}

// Certificates adds the times at which a daemon's certificates expire.
func (s *Scrape) Certificates(id *auth.Identity) {
	for name, expiry := range id.Expiries() {
		s.Gauge("certificate_expiry_timestamp_seconds", "When a certificate expires, in seconds since 1970.",
			float64(expiry.Unix()), "certificate", name)
	}
}

func (s *Scrape) add(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	fixed := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		fixed[labels[i]] = labels[i+1]
	}
	description := prometheus.NewDesc(prefix+name, help, nil, fixed)
	metric, err := prometheus.NewConstMetric(description, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(description, err)
	}
	s.metrics = append(s.metrics, metric)
}

// scraped is a collector whose metrics are not known in advance.
type scraped Scrape

func (scraped) Describe(chan<- *prometheus.Desc) {}

func (s scraped) Collect(out chan<- prometheus.Metric) {
	for _, metric := range s.metrics {
		out <- metric
	}
}

// A Timer is a histogram of how long things take.
type Timer struct{ histogram *prometheus.HistogramVec }

// NewTimer returns the histogram NAME_seconds, with buckets from a millisecond to a minute.
func NewTimer(name, help string, labels ...string) *Timer {
	return newTimer(name, help, prometheus.ExponentialBuckets(0.001, 4, 9), labels)
}

// NewLongTimer is like [NewTimer], with buckets from a second to four hours.
func NewLongTimer(name, help string, labels ...string) *Timer {
	return newTimer(name, help, []float64{1, 5, 15, 30, 60, 300, 900, 3600, 4 * 3600}, labels)
}

func newTimer(name, help string, buckets []float64, labels []string) *Timer {
	options := prometheus.HistogramOpts{Name: prefix + name + "_seconds", Help: help, Buckets: buckets}
	return &Timer{prometheus.NewHistogramVec(options, labels)}
}

// Since counts something that began at start. Each label must have few values.
func (t *Timer) Since(start time.Time, labels ...string) { t.Count(time.Since(start), labels...) }

// Count counts something that took so long.
func (t *Timer) Count(took time.Duration, labels ...string) {
	t.histogram.WithLabelValues(labels...).Observe(took.Seconds())
}

// liveHeap adds a gauge of what the last collection found in use. The usual gauges count garbage
// too.
var liveHeap = collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{
	Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`),
})

// serveMetrics sets up nothing in advance, so a cluster that nobody scrapes pays nothing.
func (d Daemon) serveMetrics(w http.ResponseWriter, r *http.Request) {
	var scrape Scrape
	build := version.Read()
	scrape.Gauge("build_info", "Always 1.", 1, "version", build.Version, "commit", build.Commit)
	if err := d.Measure(r.Context(), &scrape); err != nil {
		rpc.WriteError(w, r, err)
		return
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(scraped(scrape), collectors.NewGoCollector(liveHeap),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, timer := range d.Timers {
		registry.MustRegister(timer.histogram)
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// CheckTokenHash checks the setting that names the credential for metrics. It may be empty.
func CheckTokenHash(hash string) error {
	if hash != "" && ids.CheckDigest(hash) != nil {
		return errors.New("want the SHA-256 of the credential, as 64 hexadecimal digits; " +
			"`bobbin admin metrics-token` makes one")
	}
	return nil
}
