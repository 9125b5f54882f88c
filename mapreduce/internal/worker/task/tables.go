package task

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/hashjoin"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A table is an exchange that a worker holds whole. It outlives its task, so that the next need not fetch it again.
type table struct {
	*hashjoin.Table // nil until a guest uses it
	memory          *extsort.Arena
	size            int64
	lasts           bool // later stages need it too
}

// A tableCache has tables by the names of their map outputs. Each attempt has its own, so a table is never stale.
type tableCache map[string]*table

func (c tableCache) size() (total int64) {
	for _, t := range c {
		total += t.size
	}
	return total
}

func (c tableCache) evict(unwanted func(*table) bool) (err error) {
	for name, t := range c {
		if unwanted(t) {
			delete(c, name)
			if t.Table != nil {
				err = errors.Join(err, t.memory.Close())
			}
		}
	}
	return err
}

// A port is a guest's way to a table.
type port struct {
	*table
	planned abi.Table
	given   *mapreducev1.TaskTable
	from    abi.Output

	probe hashjoin.Probe
	fill  func(batch []byte, size int) []byte // nil until the port is used
}

// openTables makes the stage's ports, and drops the tables that are in their way.
func (s *session) openTables(plan abi.Plan) error {
	r := s.runner
	if r.tables == nil {
		r.tables = tableCache{}
	}
	needed := map[*table]bool{}
	s.tables = make([]*port, len(s.stage.Tables))
	for i, planned := range s.stage.Tables {
		given := s.task.Tables[i]
		if given.MapOutputs == nil {
			continue
		}
		name := s.tableName(planned, given.MapOutputs)
		if r.tables[name] == nil {
			r.tables[name] = &table{size: given.Memory, lasts: given.Lasts}
		}
		s.tables[i] = &port{table: r.tables[name], planned: planned, given: given, from: plan.Outputs()[planned.From[0]]}
		needed[r.tables[name]] = true
	}
	err := r.tables.evict(func(t *table) bool { return !needed[t] && (!t.lasts || s.task.Round == 0) })
	if r.tables.size()+s.task.Join.GetMemory() > s.task.TableMemory {
		err = errors.Join(err, r.tables.evict(func(t *table) bool { return !needed[t] }))
	}
	return errors.Join(err, s.makeRoom())
}

// makeRoom shrinks the sort buffer by what the tables take. It does so in large steps, so that it seldom changes.
func (s *session) makeRoom() error {
	r := s.runner
	if r.arena == nil {
		return nil
	}
	const negligible = int64(resource.MiB)
	step := max(int64(r.Budget.Sort)/8, 1)
	taken := max(r.tables.size()+s.task.Join.GetMemory()-negligible, 0)
	return r.arena.Spare(int((taken + step - 1) / step * step))
}

func (s *session) tableName(planned abi.Table, span *mapreducev1.Span) string {
	digest := sha256.New()
	fmt.Fprintln(digest, planned.Node)
	for _, m := range s.task.MapOutputs[span.Start:span.End] {
		fmt.Fprintln(digest, m.Node, m.Name)
	}
	return string(digest.Sum(nil))
}

// table returns the port of a number, ready for use.
func (s *session) table(number int) *port {
	i := number - s.outputs.count()
	if i < 0 || i >= len(s.tables) || s.tables[i] == nil {
		s.check(jobError{fmt.Errorf("the job used port %d, which its stage does not have", number)})
	}
	p := s.tables[i]
	if p.fill != nil {
		return p
	}
	if p.Table == nil {
		s.check(s.load(p))
	}
	p.probe = hashjoin.Probe{Table: p.Table, Kind: p.planned.Join, Zero: hashjoin.ZeroOf(p.from.Value)}
	p.fill = p.probe.Fill
	if p.planned.Join == 0 {
		p.fill = (&hashjoin.Scan{Table: p.Table}).Fill
	}
	return p
}

// load fetches a port's table.
func (s *session) load(p *port) error {
	memory, err := extsort.NewArena(int(p.size))
	if err != nil {
		return err
	}
	loaded, fetched := hashjoin.NewTable(memory.Bytes()), s.fetched
	if p.planned.Join == 0 {
		err = s.loadInOrder(loaded, p)
	} else {
		err = s.loadByKey(loaded, p)
	}
	if err != nil {
		return errors.Join(err, memory.Close())
	}
	loaded.Index()
	p.Table, p.memory, s.fetched = loaded, memory, fetched
	s.result.Counters.TablesLoaded++
	return nil
}

var errTableFull = errors.New("a table is larger than its writers reported")

func (s *session) loadByKey(t *hashjoin.Table, p *port) error {
	hasNull := hashjoin.NullTest(p.from.Key)
	for batch, err := range s.readBatches(p.given.MapOutputs, segment.All, int(p.given.Partitions)) {
		if err != nil {
			return err
		}
		for len(batch) > 0 {
			var key, value []byte
			key, value, batch, _ = abi.CutRecord(batch)
			if !hasNull(key) && !t.Add(key, value) {
				return errTableFull
			}
		}
	}
	return nil
}

func (s *session) loadInOrder(t *hashjoin.Table, p *port) error {
	records, err := s.newMerger(p.from).Open(s.runs(p.given.MapOutputs, 0), 0, 1)
	if err != nil {
		return err
	}
	defer records.Close()
	for {
		if ok, err := records.Next(); !ok {
			return err
		}
		if !t.Add(records.Key, records.Value) {
			return errTableFull
		}
	}
}
