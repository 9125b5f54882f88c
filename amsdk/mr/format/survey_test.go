package format

import (
	"bytes"
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

func TestSurvey(t *testing.T) {
	open := abi.Field{Kind: abi.Decimal, Nullable: true}
	o := abi.Output{
		Sink:  abi.Sink{Format: abi.Parquet, Folders: []int{0}},
		Key:   abi.Schema{{Kind: abi.Decimal}, {Kind: abi.Decimal, Precision: 9}},
		Value: abi.Schema{{Kind: abi.List, Fields: abi.Schema{open}}, {Kind: abi.Time}},
	}
	scaled := func(scale int) []byte { return abi.AppendDecimal(nil, decimal.New(1, scale)) }
	surveyOf := func(scale, nanoseconds int) []byte {
		list := slices.Concat([]byte{1, 1}, scaled(scale), []byte{1, 0, 1, 1}, scaled(1), []byte{0})
		s := NewSurveyor(o)
		if err := s.Add(abi.AppendRecord(nil, append(scaled(9), scaled(8)...), abi.AppendTime(list, 5, nanoseconds))); err != nil {
			t.Fatal(err)
		}
		return s.Survey()
	}
	a, b := surveyOf(3, 1000), surveyOf(2, 1001)
	if !bytes.Equal(a, []byte{3, 0}) || !bytes.Equal(b, []byte{2, 1}) {
		t.Errorf("the surveys are %v and %v", a, b)
	}
	if merged := MergeSurveys(MergeSurveys(nil, a), b); !bytes.Equal(merged, []byte{3, 1}) {
		t.Errorf("they merge to %v", merged)
	}
	settled := abi.Output{Sink: o.Sink, Key: o.Key}
	if !NeedsSurvey(o) || NeedsSurvey(settled) {
		t.Error("a survey is needed just where a column in the files is open")
	}
}
