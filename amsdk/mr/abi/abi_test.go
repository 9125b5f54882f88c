package abi

import (
	"bytes"
	"cmp"
	"strings"
	"testing"
)

func wordCount() Plan {
	key, value := Schema{{Kind: String}}, Schema{{Kind: Int}}
	return Plan{[]Stage{
		{Name: "Map main.go:15", Source: Source{Format: Lines}, Sink: Sink{Combine: SumInt}, Key: key, Value: value},
		{Name: "Sum main.go:21", Source: Source{From: []int{0}}, Sink: Sink{Format: TSV}, Copies: true, Key: key, Value: value},
	}}
}

func TestPlansThatAHostCouldNotRunAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Plan){
		"no stages":           func(p *Plan) { p.Stages = nil },
		"stages is past":      func(p *Plan) { p.Stages = make([]Stage, MaxStages+1) },
		"what no stage reads": func(p *Plan) { p.Stages = p.Stages[:1] },
		"not before it":       func(p *Plan) { p.Stages[1].Source.From = []int{0, 1} },
		"stages of a shuffle": func(p *Plan) { p.Stages[1].Source.Format = Lines },
		"one kind of shuffle": func(p *Plan) { p.Stages[0].Sink = Sink{Format: CSV} },
		"code of its own":     func(p *Plan) { p.Stages[0].Copies = true },
		"does not take":       func(p *Plan) { p.Stages[0].Value = nil },
		"writes no shuffle":   func(p *Plan) { p.Stages[1].Sink.Combine = SumInt },
		"name the samples":    func(p *Plan) { p.Stages[0].Sink.Partition = ByRange },
		"can only be read":    func(p *Plan) { p.Stages[1].Sink.Format = Range },
		`the output "../up"`:  func(p *Plan) { p.Stages[1].Sink.Output = "../up" },
		"out of range":        func(p *Plan) { p.Stages[0].Source.Format = Raw },
		"no kind":             func(p *Plan) { p.Stages[1].Key = Schema{{}} },
	} {
		plan := wordCount()
		spoil(&plan)
		if _, err := ParsePlan(plan.Encode()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := ParsePlan(wordCount().Encode()); err != nil {
		t.Error(err)
	}
}

func FuzzMessagesHaveOneEncoding(f *testing.F) {
	plan := wordCount().Encode()
	f.Add(plan)
	f.Add(plan[:len(plan)-1])
	f.Add(append(plan, 0))
	f.Add(Failure{"message", "main.go:1", 7, "key"}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := ParsePlan(data); err == nil && !bytes.Equal(p.Encode(), data) {
			t.Errorf("the plan %+v encodes differently", p)
		}
		if f, err := ParseFailure(data); err == nil && !bytes.Equal(f.Encode(), data) {
			t.Errorf("the failure %+v encodes differently", f)
		}
	})
}

func FuzzFieldsKeepTheirOrder(f *testing.F) {
	f.Add([]byte("a"), []byte("a\x00"), -1.5, 2.0)
	f.Add([]byte("\x00\x01"), []byte("\x00"), -1.0, -2.0)
	f.Fuzz(func(t *testing.T, a, b []byte, x, y float64) {
		first, second := append(AppendEscaped(nil, a), 0xFF), append(AppendEscaped(nil, b), 0xFF)
		text, _, rest, ok := String.Cut(first, false)
		if bytes.Compare(first, second) != bytes.Compare(a, b) || !ok || !bytes.Equal(text, a) || len(rest) != 1 {
			t.Errorf("%q and %q became %q and %q, and the first came back as %q", a, b, first, second, text)
		}
		if (x < y || x > y) && (cmp.Compare(FloatBits(x), FloatBits(y)) != cmp.Compare(x, y) || FloatFromBits(FloatBits(x)) != x) {
			t.Errorf("%v and %v became %x and %x", x, y, FloatBits(x), FloatBits(y))
		}
	})
}
