package abi

import (
	"errors"

	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

var errPlanTooLarge = errors.New("the plan is larger than 1MiB")

// Encode returns p in the form that [ParsePlan] reads, which lacks all that only a [Graph] leads to.
func (p Plan) Encode() []byte { return encode(p.code) }

// ParsePlan reads and checks a plan, which may come from anyone.
func ParsePlan(data []byte) (p Plan, _ error) {
	if len(data) > MaxPlanBytes {
		return Plan{}, errPlanTooLarge
	}
	if err := decode(data, p.code); err != nil {
		return Plan{}, errors.New("the plan is not valid: " + err.Error())
	}
	return p, p.check()
}

func (p *Plan) code(c *coder) {
	list(c, "the count of stages", &p.Stages, MaxStages, func(s *Stage) {
		text(c, "a stage's name", &s.Name, MaxNameBytes)
		hasMore := len(s.More) > 0
		c.flags(&s.Copies, &s.Repeats, &hasMore)
		c.schema(&s.Key)
		c.schema(&s.Value)
		c.source(&s.Source)
		c.sink(&s.Sink)
		if !hasMore {
			return
		}
		list(c, "a count of outputs", &s.More, MaxOutputs, func(o *Output) {
			c.schema(&o.Key)
			c.schema(&o.Value)
			c.sink(&o.Sink)
		})
		if len(s.More) == 0 {
			c.fail("a stage promises more outputs and has none")
		}
	})
}

func (c *coder) source(s *Source) {
	number(c, "a source", &s.Format, Parquet)
	c.numbers("an output to read", &s.From, MaxOutputs)
	text(c, "an input's name", &s.Input, MaxNameBytes)
	c.size(&s.Size)
	c.schema(&s.Columns)
	number(c, "a separator", &s.Dialect.Separator, '~')
	hasTimes := s.Dialect.Times != TimeDialect{}
	c.flags(append(s.flags(), &hasTimes)...)
	if hasTimes {
		c.times(&s.Dialect.Times)
	}
}

func (c *coder) times(t *TimeDialect) {
	c.flags(&t.DayFirst, &t.MonthFirst)
	year := int64(t.FirstYear)
	c.size(&year)
	t.FirstYear = int(year)
	c.size(&t.Unit)
	text(c, "a layout of times", &t.Layout, MaxNameBytes)
	text(c, "the names of time zones", &t.Zones, MaxNameBytes)
	if *t == (TimeDialect{}) {
		c.fail("a source promises options for times and has none")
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

func (c *coder) sink(s *Sink) {
	number(c, "a sink", &s.Format, Parquet)
	text(c, "an output's name", &s.Output, MaxNameBytes)
	c.flags(&s.Header)
	number(c, "a combiner", &s.Combine, Aggregated)
	number(c, "a partitioner", &s.Partition, ByGuest)
	c.numbers("a sample", &s.Samples, MaxOutputs)
}

func (c *coder) schema(s *Schema) { list(c, "a count of fields", s, MaxFields, c.field) }

func (c *coder) field(f *Field) {
	text(c, "a field's name", &f.Name, MaxNameBytes)
	number(c, "a kind", &f.Kind, Struct)
	number(c, "a field's bits", &f.Bits, 64)
	hasPath, hasDetails := len(f.Path) > 0, f.hasDetails()
	c.flags(&f.Optional, &hasPath, &hasDetails)
	if hasPath {
		list(c, "a field's depth", &f.Path, MaxDepth, func(m *Member) {
			text(c, "a member's name", &m.Name, MaxNameBytes)
			c.flags(&m.Tagged, &m.Omit, &m.Quoted)
		})
	}
	if hasDetails {
		c.details(f)
	}
	if hasPath != (len(f.Path) > 0) || hasDetails != f.hasDetails() {
		c.fail("a field promises a path or details, and has none")
	}
	if problem := f.problem(); problem != "" {
		c.fail("a field " + problem)
	}
}

func (f *Field) hasDetails() bool {
	return f.Nullable || f.Descending || f.Duration || f.Length|f.Precision|f.Scale|len(f.Fields) != 0
}

func (c *coder) details(f *Field) {
	c.flags(&f.Nullable, &f.Descending, &f.Duration)
	number(c, "a field's length", &f.Length, MaxLength)
	number(c, "a precision", &f.Precision, decimal.MaxDigits)
	number(c, "a scale", &f.Scale, decimal.MaxDigits)
	c.depth++
	if c.depth > MaxDepth {
		c.fail("its fields are nested too deeply")
	}
	c.schema(&f.Fields)
	c.depth--
}
