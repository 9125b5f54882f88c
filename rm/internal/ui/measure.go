package ui

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// An amount is a [pb.Resource] or a [pb.Use].
type amount interface {
	GetMemoryBytes() int64
	GetMillicores() int64
}

// A measure is one of the resources that gauges and charts show.
type measure struct {
	Name string
	Key  string // in an address
	// Unmetered says that only its allocation is known, and not its use.
	Unmetered bool
	pick      func(amount) int64
	format    func(float64) string
}

var (
	memory = measure{Name: "Memory", pick: amount.GetMemoryBytes, format: byteSize}
	cpu    = measure{Name: "CPU", Key: "cpu", pick: amount.GetMillicores, format: cores}
)

// measuresOf returns memory, CPU, and the named resources of which there are some.
func measuresOf(capacity *pb.Resource) []measure {
	all := []measure{memory, cpu}
	for _, name := range slices.Sorted(maps.Keys(capacity.GetNamed())) {
		count := func(a amount) int64 {
			r, _ := a.(*pb.Resource)
			return r.GetNamed()[name]
		}
		all = append(all, measure{Name: name, Key: name, pick: count, format: digits, Unmetered: true})
	}
	return all
}

// measure returns the one that the page's address asks for.
func (v *visit) measure(among []measure) measure {
	return among[max(0, slices.IndexFunc(among, func(m measure) bool { return m.Key == v.param("by") }))]
}

func (m measure) Of(a amount) float64 { return float64(m.pick(a)) }

func (m measure) Text(a amount) string { return m.format(m.Of(a)) }

// Cell is Text for a table, where zeros would hide the rest.
func (m measure) Cell(a amount) string {
	if m.Of(a) == 0 {
		return blank
	}
	return m.Text(a)
}

// A gauge compares what there is, what is handed out and what is really used.
type gauge struct {
	measure
	Capacity, Allocated, Used amount
}

func (m measure) Gauge(capacity, allocated, used amount) gauge {
	return gauge{m, capacity, allocated, used}
}

// Width is how far along the gauge an amount lies.
func (g gauge) Width(a amount) string { return position(g.Of(a), g.Of(g.Capacity)) }

func (g gauge) Percent(a amount) string { return percent(g.Of(a), g.Of(g.Capacity)) }

func (g gauge) String() string {
	if g.Unmetered {
		return fmt.Sprintf("%s: %s allocated, of %s", g.Name, g.Text(g.Allocated), g.Text(g.Capacity))
	}
	return fmt.Sprintf("%s: %s allocated and %s used, of %s",
		g.Name, g.Text(g.Allocated), g.Text(g.Used), g.Text(g.Capacity))
}

// A chart is a gauge over time. Its paths are in a square that the page stretches.
type chart struct {
	Now                       gauge
	Capacity, Allocated, Used line
	Top, Middle               string // labels of the vertical axis
	Empty                     bool
	Times                     []string // and of the horizontal one
	Readings                  []reading
}

// A reading is a strip of a chart that tells its values when it is pointed at.
type reading struct {
	X, Width int
	Text     string
}

// A line is an SVG path, and that path closed along the time axis.
type line struct{ Path, Area string }

const chartSide, readingWidth = 1000, 10

func newChart(m measure, cluster *pb.GetClusterResponse, window time.Duration) chart {
	now := cluster.Now
	samples := append(slices.Clip(cluster.Samples), now)
	top := 0.0
	for _, s := range samples {
		top = max(top, m.Of(s.GetCapacity()), m.Of(s.GetAllocated()), m.Of(s.GetUsed()))
	}
	// Shorten the time axis of a young cluster, so that its samples fill the chart.
	start := now.GetTime().AsTime()
	span := min(window, start.Sub(samples[0].GetTime().AsTime()).Truncate(time.Minute)+time.Minute)
	start = start.Add(-span)

	x := func(s *pb.ClusterSample) float64 {
		return chartSide * fraction(s.GetTime().AsTime().Sub(start).Seconds(), span.Seconds())
	}
	var readings []reading
	for _, s := range samples {
		left := min(int(x(s)), chartSide-1) / readingWidth * readingWidth
		if n := len(readings); n > 0 && readings[n-1].X == left {
			continue
		} else if n > 0 {
			readings[n-1].Width = left - readings[n-1].X
		}
		values := m.Gauge(s.GetCapacity(), s.GetAllocated(), s.GetUsed())
		readings = append(readings, reading{left, chartSide - left, s.GetTime().AsTime().Format("15:04:05 UTC. ") + values.String()})
	}
	trace := func(pick func(*pb.ClusterSample) amount) line {
		var points strings.Builder
		for _, s := range samples {
			fmt.Fprintf(&points, "%.0f,%.0f ", x(s), chartSide*(1-fraction(m.Of(pick(s)), top)))
		}
		return line{"M" + points.String(), fmt.Sprintf("M%sV%dH%.0fZ", &points, chartSide, x(samples[0]))}
	}
	return chart{
		Now:       m.Gauge(now.GetCapacity(), now.GetAllocated(), now.GetUsed()),
		Capacity:  trace(func(s *pb.ClusterSample) amount { return s.GetCapacity() }),
		Allocated: trace(func(s *pb.ClusterSample) amount { return s.GetAllocated() }),
		Used:      trace(func(s *pb.ClusterSample) amount { return s.GetUsed() }),
		Top:       m.format(top), Middle: m.format(top / 2), Empty: top == 0,
		Times:    []string{start.Format(time.TimeOnly), start.Add(span / 2).Format(time.TimeOnly), start.Add(span).Format("15:04:05 UTC")},
		Readings: readings,
	}
}
