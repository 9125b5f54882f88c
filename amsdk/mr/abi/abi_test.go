package abi

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/bounded"
)

func wordCount() Plan {
	key, value := Schema{{Kind: String}}, Schema{{Kind: Int}}
	return Plan{Stages: []Stage{
		{Name: "Map main.go:15", Source: Source{Format: Lines}, Sink: Sink{Combine: SumInt}, Key: key, Value: value},
		{Name: "Sum main.go:21", Source: Source{From: []int{0}}, Sink: Sink{Format: TSV}, Copies: true, Key: key, Value: value},
	}}
}

// twoOutputs also writes the words that it counts, so the shuffle is the plan's output 1.
func twoOutputs() Plan {
	p := wordCount()
	first := &p.Stages[0]
	first.More, first.Sink = first.Outputs(), Sink{Format: TSV, Output: "words"}
	p.Stages[1].Source.From = []int{1}
	return p
}

func TestEachOfAStagesOutputsIsChecked(t *testing.T) {
	for want, spoil := range map[string]func(*Plan){
		"one kind of shuffle":   func(p *Plan) { p.Stages[1].Source.From = []int{0, 1} },
		"not before it":         func(p *Plan) { p.Stages[1].Source.From = []int{1, 2} },
		"what no stage reads":   func(p *Plan) { p.Stages[0].More = append(p.Stages[0].More, Output{}) },
		"does not take":         func(p *Plan) { p.Stages[0].More[0].Value = nil },
		"sample beside":         func(p *Plan) { p.Stages[0].Sink = Sink{Format: Sample} },
		"more than 512 outputs": func(p *Plan) { p.Stages[1].More = make([]Output, MaxOutputs) },
	} {
		plan := twoOutputs()
		spoil(&plan)
		if _, err := ParsePlan(plan.Encode()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := ParsePlan(twoOutputs().Encode()); err != nil {
		t.Error(err)
	}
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
	f.Add(twoOutputs().Encode())
	f.Add(everyFeature().Encode())
	f.Add(append([]byte{0, 1, 0, 0}, plan[4:]...)) // promises the most stages, and has two
	f.Add(plan[:len(plan)-1])
	f.Add(append(plan, 0))
	f.Add(Failure{"message", "main.go:1", 7, "key"}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		bounded.Run(t, len(data), func() {
			if p, err := ParsePlan(data); err == nil && !bytes.Equal(p.Encode(), data) {
				t.Errorf("the plan %+v encodes differently", p)
			}
			if f, err := ParseFailure(data); err == nil && !bytes.Equal(f.Encode(), data) {
				t.Errorf("the failure %+v encodes differently", f)
			}
		})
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

// Each byte of kinds is the kind of a field, and the fields are those of every record's value.
func FuzzRecordsHaveOneEncoding(f *testing.F) {
	value := append(AppendEscaped(nil, []byte("a\x00b")), "\x0112345678rest"...)
	f.Add(AppendRecord(AppendRecord(nil, []byte("key"), value), nil, value[1:]), []byte{0, 2, 4, 1})
	f.Add(AppendValue(nil, value), []byte{0})
	f.Fuzz(func(t *testing.T, batch, kinds []byte) {
		bounded.Run(t, len(batch), func() {
			for rest := batch; len(rest) > 0; {
				key, value, after, ok := CutRecord(rest)
				if !ok {
					return
				}
				if again := AppendRecord(nil, key, value); !bytes.Equal(again, rest[:len(rest)-len(after)]) {
					t.Fatalf("the record %q, %q encodes as %q", key, value, again)
				}
				if again := recode(value, kinds); !bytes.Equal(again, value) {
					t.Fatalf("the fields of %q encode as %q", value, again)
				}
				rest = after
			}
		})
	})
}

// recode decodes as many fields as it can and encodes them again. It leaves the rest of data as it is.
func recode(data, kinds []byte) (again []byte) {
	for i, k := range kinds {
		kind, last := String+Kind(k)%Float32, i == len(kinds)-1
		text, bits, rest, ok := kind.Cut(data, last)
		switch {
		case !ok:
			return append(again, data...)
		case kind <= Bytes && last:
			again = append(again, text...)
		case kind <= Bytes:
			again = AppendEscaped(again, text)
		case kind == Bool:
			again = append(again, byte(bits))
		default:
			again = binary.BigEndian.AppendUint64(again, bits)
		}
		data = rest
	}
	return append(again, data...)
}
