package mr

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A node is a step's place in the job's graph. The host fuses nodes into stages, and tells each task what to run.
type node struct {
	abi.Node
	step   step
	number int
	// start reads the task's input, if a stage can start at the node.
	start func()
	// enter has the same for each input, for a stage that reads records which were kept for that input.
	enter []func()
}

// add adds a node for the step.
func (s step) add(n abi.Node) *node {
	n.Name = s.name()
	added := &node{Node: n, step: s, number: len(s.job.nodes)}
	s.job.nodes = append(s.job.nodes, added)
	return added
}

func (j *Job) graph() (g abi.Graph) {
	g.Nodes, g.Parameters = make([]abi.Node, len(j.nodes)), j.asked
	for i, n := range j.nodes {
		g.Nodes[i] = n.Node
	}
	return g
}

// run runs the stage that the host has chosen.
func (j *Job) run() {
	t := j.task
	wiring, err := abi.ParseWiring(t.host.Wiring())
	if err != nil {
		t.fail("the host's wiring is not valid: "+err.Error(), "")
	}
	t.running, t.wiring, t.routes = true, wiring, map[abi.Inlet]abi.Route{}
	for _, r := range wiring.Routes {
		t.routes[r.Inlet] = r
		if r.Output != abi.None {
			t.outputs++
		}
	}
	if n := j.nodes[wiring.Start.Node]; wiring.Start.Input == abi.None {
		n.start()
	} else {
		n.enter[wiring.Start.Input]()
	}
	for _, finish := range slices.Backward(t.atEnd) {
		finish()
	}
}
