package abi

import (
	"errors"
)

// Encode returns p in the form that [ParsePlan] reads.
func (p Plan) Encode() []byte {
	var e encoder
	e.number(len(p.Stages))
	for i := range p.Stages {
		s := &p.Stages[i]
		e.text(s.Name)
		e.flags(s.Copies, s.Repeats, len(s.More) > 0)
		e.schema(s.Key)
		e.schema(s.Value)
		e.source(&s.Source)
		e.sink(s.Sink)
		if len(s.More) > 0 {
			e.outputs(s.More)
		}
	}
	return e
}

func (e *encoder) source(s *Source) {
	e.number(int(s.Format))
	e.numbers(s.From)
	e.text(s.Input)
	e.size(s.Size)
	e.schema(s.Columns)
	e.number(int(s.Dialect.Separator))
	hasTimes := s.Dialect.Times != TimeDialect{}
	e.flagsAt(append(s.flags(), &hasTimes))
	if hasTimes {
		e.times(s.Dialect.Times)
	}
}

func (e *encoder) times(t TimeDialect) {
	e.flags(t.DayFirst, t.MonthFirst)
	e.size(int64(t.FirstYear))
	e.size(t.Unit)
	e.text(t.Layout)
	e.text(t.Zones)
}

func (e *encoder) sink(s Sink) {
	e.number(int(s.Format))
	e.text(s.Output)
	e.flags(s.Header)
	e.number(int(s.Combine))
	e.number(int(s.Partition))
	e.numbers(s.Samples)
}

func (e *encoder) outputs(all []Output) {
	e.number(len(all))
	for _, o := range all {
		e.schema(o.Key)
		e.schema(o.Value)
		e.sink(o.Sink)
	}
}

// flags lists a source's flags in the order of their bits.
func (s *Source) flags() []*bool {
	d := &s.Dialect
	return []*bool{
		&d.NoHeader, &d.NoQuotes, &d.DecimalComma, &s.Unsplit, &s.ZeroBytes,
		&d.Quotes, &d.Backslashes, &d.Verbatim, &d.OneHeader, &d.ManyHeaders, &d.DecimalPoint,
	}
}

func (e *encoder) schema(schema Schema) {
	e.number(len(schema))
	for _, f := range schema {
		e.text(f.Name)
		e.number(int(f.Kind))
		e.number(f.Bits)
		e.flags(f.Optional, len(f.Path) > 0)
		if len(f.Path) > 0 {
			e.path(f.Path)
		}
	}
}

func (e *encoder) path(path []Member) {
	e.number(len(path))
	for _, m := range path {
		e.text(m.Name)
		e.flags(m.Tagged, m.Omit, m.Quoted)
	}
}

// ParsePlan reads and checks a plan, which may come from anyone.
func ParsePlan(data []byte) (Plan, error) {
	if len(data) > MaxPlanBytes {
		return Plan{}, errors.New("the plan is larger than 1MiB")
	}
	d := decoder{data: data}
	p := Plan{Stages: make([]Stage, d.number("the count of stages", MaxStages))}
	for i := range p.Stages {
		s := &p.Stages[i]
		s.Name = d.text("a stage's name", MaxNameBytes)
		var hasMore bool
		d.flags(&s.Copies, &s.Repeats, &hasMore)
		s.Key, s.Value, s.Source, s.Sink = d.schema(), d.schema(), d.source(), d.sink()
		if hasMore {
			s.More = d.outputs()
		}
	}
	if err := d.end(); err != nil {
		return Plan{}, errors.New("the plan is not valid: " + err.Error())
	}
	if err := p.check(); err != nil {
		return Plan{}, err
	}
	return p, nil
}

func (d *decoder) outputs() []Output {
	all := make([]Output, d.number("a count of outputs", MaxOutputs))
	if len(all) == 0 {
		d.fail("a stage promises more outputs and has none")
	}
	for i := range all {
		all[i] = Output{Key: d.schema(), Value: d.schema(), Sink: d.sink()}
	}
	return all
}

func (d *decoder) source() (s Source) {
	s.Format = Format(d.number("a source", int(Range)))
	s.From = d.numbers("an output to read", MaxOutputs)
	s.Input = d.text("an input's name", MaxNameBytes)
	s.Size = d.size()
	s.Columns = d.schema()
	s.Dialect.Separator = byte(d.number("a separator", '~'))
	var hasTimes bool
	d.flags(append(s.flags(), &hasTimes)...)
	if hasTimes {
		s.Dialect.Times = d.times()
	}
	return s
}

func (d *decoder) times() (t TimeDialect) {
	d.flags(&t.DayFirst, &t.MonthFirst)
	t.FirstYear, t.Unit = int(d.size()), d.size()
	t.Layout = d.text("a layout of times", MaxNameBytes)
	t.Zones = d.text("the names of time zones", MaxNameBytes)
	if t == (TimeDialect{}) {
		d.fail("a source promises options for times and has none")
	}
	return t
}

func (d *decoder) sink() (s Sink) {
	s.Format = Format(d.number("a sink", int(Sample)))
	s.Output = d.text("an output's name", MaxNameBytes)
	d.flags(&s.Header)
	s.Combine = Combiner(d.number("a combiner", int(Max)))
	s.Partition = Partitioner(d.number("a partitioner", int(ByGuest)))
	s.Samples = d.numbers("a sample", MaxOutputs)
	return s
}

func (d *decoder) schema() Schema {
	schema := make(Schema, d.number("a count of fields", MaxFields))
	for i := range schema {
		f := &schema[i]
		f.Name = d.text("a field's name", MaxNameBytes)
		f.Kind = Kind(d.number("a kind", int(Float32)))
		f.Bits = d.number("a field's bits", 64)
		var hasPath bool
		d.flags(&f.Optional, &hasPath)
		if hasPath {
			f.Path = d.path()
		}
		if f.Kind == 0 {
			d.fail("a field has no kind")
		}
	}
	return schema
}

func (d *decoder) path() []Member {
	path := make([]Member, d.number("a field's depth", MaxDepth))
	for i := range path {
		m := &path[i]
		m.Name = d.text("a member's name", MaxNameBytes)
		d.flags(&m.Tagged, &m.Omit, &m.Quoted)
	}
	return path
}
