package task

import (
	"bytes"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

const (
	// prefetchMemory is what the small segments of one window of map outputs may take together.
	prefetchMemory = 4 << 20
	nodesAtOnce    = 16
)

// A prefetcher opens one partition of map outputs. A request costs more than a small segment does, so
// when the first of a window of outputs is opened, it fetches all their small ones, with a request for each node.
type prefetcher struct {
	session   *session
	outputs   []*mapreducev1.MapOutput
	partition int
	segments  [][]byte // by output, until it is opened
}

func (p *prefetcher) open(i int) (io.ReadCloser, error) {
	for i >= len(p.segments) {
		p.fetchWindow()
	}
	if segment := p.segments[i]; segment != nil {
		p.segments[i] = nil
		return io.NopCloser(bytes.NewReader(segment)), nil
	}
	return p.session.runner.Fetch(p.session.ctx, p.outputs[i].Node, p.outputs[i].Name, p.partition)
}

func (p *prefetcher) fetchWindow() {
	first := len(p.segments)
	window := p.outputs[first:min(first+shuffle.MaxBatch, len(p.outputs))]
	p.segments = append(p.segments, make([][]byte, len(window))...)
	if p.session.runner.FetchSmall == nil {
		return
	}
	byNode := map[string][]int{}
	for i, output := range window {
		byNode[output.Node] = append(byNode[output.Node], first+i)
	}
	limit := min(prefetchMemory/len(window), shuffle.MaxSmall)
	var nodes errgroup.Group
	nodes.SetLimit(nodesAtOnce)
	for node, places := range byNode {
		nodes.Go(func() error {
			var names []string
			for _, place := range places {
				names = append(names, p.outputs[place].Name)
			}
			for i, segment := range p.session.runner.FetchSmall(p.session.ctx, node, names, p.partition, limit) {
				p.segments[places[i]] = segment
			}
			return nil
		})
	}
	_ = nodes.Wait() // They return no error.
}
