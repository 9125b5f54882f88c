package format

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// A Parquet column has one type in all files of an output, and that type has to be
// chosen before the first is written. Where the job leaves it open, a survey of all
// records chooses it.
//
// A survey has a byte for each Decimal or Time in the files whose Precision is open,
// depth first through the key and then the value. For a Decimal it is the largest
// scale. For a Time it is 1 if microseconds are too coarse. Missing bytes count as zeros.

// NeedsSurvey reports whether the types of o's files depend on its records.
func NeedsSurvey(o abi.Output) bool {
	return o.Sink.Format == abi.Parquet && len(NewSurveyor(o).survey) > 0
}

// MergeSurveys returns the survey of the records of both a and b. It may reuse a's memory.
func MergeSurveys(a, b []byte) []byte {
	a = append(a, b[min(len(a), len(b)):]...)
	for i := range b {
		a[i] = max(a[i], b[i])
	}
	return a
}

// IsSurveyed reports whether f has a byte in a survey.
func IsSurveyed(f *abi.Field) bool {
	return (f.Kind == abi.Decimal || f.Kind == abi.Time) && f.Precision == 0
}

// A Surveyor makes the survey of some of an output's records.
type Surveyor struct {
	key, value []surveyed
	survey     []byte
}

type surveyed struct {
	*abi.Field
	matters bool // it has a byte in the survey, or holds a field that has
	index   int  // of its byte
	fields  []surveyed
}

// NewSurveyor returns a surveyor for records that are bound for o.
func NewSurveyor(o abi.Output) *Surveyor {
	s := &Surveyor{}
	var fields []surveyed
	for i, f := range slices.Concat(o.Key, o.Value) {
		if slices.Contains(o.Sink.Folders, i) {
			fields = append(fields, surveyed{Field: &f})
		} else {
			fields = append(fields, s.plan(&f))
		}
	}
	s.key, s.value = fields[:len(o.Key)], fields[len(o.Key):]
	return s
}

func (s *Surveyor) plan(f *abi.Field) surveyed {
	planned := surveyed{Field: f, index: len(s.survey)}
	if IsSurveyed(f) {
		s.survey = append(s.survey, 0)
	}
	for i := range f.Fields {
		planned.fields = append(planned.fields, s.plan(&f.Fields[i]))
	}
	planned.matters = len(s.survey) > planned.index
	return planned
}

// Add looks at a batch of records, which may come from anyone.
func (s *Surveyor) Add(batch []byte) error {
	for len(batch) > 0 {
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok {
			return errNotAsPlanned
		}
		_, keyOK := s.visitAll(s.key, key, true)
		_, valueOK := s.visitAll(s.value, value, true)
		if !keyOK || !valueOK {
			return errNotAsPlanned
		}
		batch = rest
	}
	return nil
}

// Survey returns what the records so far need.
func (s *Surveyor) Survey() []byte { return s.survey }

func (s *Surveyor) visitAll(fields []surveyed, data []byte, last bool) (rest []byte, ok bool) {
	ok = true
	for i := 0; ok && i < len(fields); i++ {
		data, ok = s.visit(&fields[i], data, last && i == len(fields)-1)
	}
	return data, ok
}

func (s *Surveyor) visit(f *surveyed, data []byte, last bool) (rest []byte, ok bool) {
	if !f.matters || f.Nullable && (len(data) == 0 || data[0] != abi.Present) {
		return f.Skip(data, last)
	}
	if f.Nullable {
		data = data[1:]
	}
	switch f.Kind {
	case abi.Struct:
		return s.visitAll(f.fields, data, last)
	case abi.List, abi.Map:
		for ok = true; ok && len(data) > 0 && data[0] == abi.Present; {
			data, ok = s.visitAll(f.fields, data[1:], false)
		}
		if !ok || len(data) == 0 {
			return nil, false
		}
		return data[1:], true
	}
	if len(data) < f.Kind.Size() {
		return nil, false
	}
	needs := &s.survey[f.index]
	if f.Kind == abi.Decimal {
		*needs = max(*needs, min(data[decimal.OrderSize], decimal.MaxDigits))
	} else if _, nanoseconds := abi.DecodeTime(data); nanoseconds%1000 != 0 {
		*needs = 1
	}
	return data[f.Kind.Size():], true
}
