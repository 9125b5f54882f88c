package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/fabric"
	"github.com/bobbin-run/bobbin/test/tables/queries"
)

const networkNodes = 4

var gigabit = fabric.Link{BytesPerSecond: 125e6, Delay: time.Millisecond}

// A network is a cluster whose nodes are each on a host of a fabric, with room for one worker.
type network struct {
	*bobbinCluster
	fabric *fabric.Fabric
}

func (n *network) stop() {
	if n != nil {
		n.bobbinCluster.stop()
		n.fabric.Close()
	}
}

func (b *bench) needNetwork() (err error) {
	if b.network != nil {
		return nil
	}
	n := &network{}
	if n.fabric, err = fabric.New(networkNodes); err != nil {
		return err
	}
	b.network = n
	if n.bobbinCluster, err = b.initBobbin("--nodes", strconv.Itoa(networkNodes)); err != nil {
		return err
	}
	edits := map[string][]string{
		cluster.AdminFile:   {},
		cluster.ManagerFile: {`(?m)^(users:\n  admin:\n)`, fmt.Sprintf("${1}    account: %q\n", e2e.OwnAccount())},
	}
	for number := 1; number <= networkNodes; number++ {
		edits[cluster.NodeName(number)+".yaml"] = []string{
			`listen: "127.0.0.1`, `listen: "` + fabric.Address(number),
			resourcesBlock, fmt.Sprintf("resources: {cpu: 1.5, memory: %dMiB}\n", taskMiB+masterMiB),
		}
	}
	for file, pairs := range edits {
		if err := edit(filepath.Join(n.dir, file), append(pairs, `127\.0\.0\.1`, fabric.Address(0))...); err != nil {
			return err
		}
	}
	return n.start(networkNodes, n.fabric.On)
}

// onNetwork has parts that run on shaped links and on links without limits.
func (b *bench) onNetwork() ([]part, error) {
	sort, err := terasortJob(b.path("records.txt"), b.size(10_000_000, 50_000))
	if err != nil {
		return nil, err
	}
	dir, err := b.tpchData(1, "parquet")
	if err != nil {
		return nil, err
	}
	all := queries.TPCH(dir, "parquet")
	q5, err := b.queryJob(all[slices.IndexFunc(all, func(q queries.Query) bool { return q.Name == "Q5" })])
	over := func(link fabric.Link) func(job, string) (float64, error) {
		return func(j job, output string) (float64, error) {
			if err := b.needNetwork(); err != nil {
				return 0, err
			}
			b.network.fabric.Shape(link)
			seconds, err := b.network.run(b.path(j.name+".bobbin"), j, output)
			if link == gigabit {
				b.notes = append(b.notes, fmt.Sprintf("%s: %s", j.name, b.network.describeTraffic()))
			}
			return seconds, err
		}
	}
	entrants := func(j job) []entrant {
		return []entrant{j.entrant(bobbinSystem, bobbinName, over(gigabit)), j.entrant(bobbinSystem, unshapedName, over(fabric.Link{}))}
	}
	return []part{{"terasort", entrants(sort)}, {"TPC-H Q5", entrants(q5)}}, err
}

// describeTraffic gives the mean over the nodes of what each received, and of the rate at which the middle four fifths of that came.
func (n *network) describeTraffic() string {
	var bytes, rate float64
	for host := 1; host <= networkNodes; host++ {
		arrivals, total, sum := n.fabric.Arrivals(host), 0, 0
		for _, a := range arrivals {
			total += a.Bytes
		}
		var first, last time.Time
		for _, a := range arrivals {
			sum += a.Bytes
			if sum <= total/10 || first.IsZero() {
				first = a.At
			} else if sum <= total-total/10 {
				last = a.At
			}
		}
		bytes, rate = bytes+float64(total)/networkNodes, rate+0.8*float64(total)/last.Sub(first).Seconds()/networkNodes
	}
	return fmt.Sprintf("each node received %.0f MB, at %.0f%% of its link's rate", bytes/1e6, 100*rate/gigabit.BytesPerSecond)
}
