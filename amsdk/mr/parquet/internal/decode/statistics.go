package decode

import (
	"strings"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// statistics is [format.Statistics], but tells a count of zero from none.
type statistics struct {
	SignedMax []byte             `thrift:"1,optional"`
	SignedMin []byte             `thrift:"2,optional"`
	Nulls     thrift.Null[int64] `thrift:"3,optional"`
	Max       []byte             `thrift:"5,optional"`
	Min       []byte             `thrift:"6,optional"`
	ExactMax  thrift.Null[bool]  `thrift:"7,optional"`
	ExactMin  thrift.Null[bool]  `thrift:"8,optional"`
	NaNs      thrift.Null[int64] `thrift:"9,optional"`
}

// A Summary is what the footer says of a chunk's values.
type Summary struct {
	// Bounds has two values that all others lie between, NaN apart, or else none.
	Bounds                                Values
	MayHaveNull, MayHaveValue, MayHaveNaN bool
}

// Summary describes a column that is not repeated. It leaves out bounds that cannot be trusted.
func (f *File) Summary(g *Group, leaf *Node) Summary {
	stats := &g.chunks[leaf.index].Meta.Statistics
	_, isHalf := leaf.Logical.(*format.Float16Type)
	isFloat := isHalf || leaf.Type == format.Float || leaf.Type == format.Double
	s := Summary{
		MayHaveNull:  leaf.Defined > 0 && stats.Nulls != thrift.New[int64](0),
		MayHaveValue: leaf.Defined == 0 || stats.Nulls != thrift.New(g.Rows),
		MayHaveNaN:   isFloat && stats.NaNs != thrift.New[int64](0),
	}
	least, greatest := f.bounds(stats, leaf)
	if least == nil || greatest == nil || leaf.Width > 0 && (len(least) != leaf.Width || len(greatest) != leaf.Width) {
		return s
	}
	both := append(append([]byte{}, least...), greatest...)
	s.Bounds = Values{Count: 2, Width: leaf.Width, Data: both}
	if leaf.Width == 0 {
		s.Bounds.Spans = []Span{{0, uint32(len(least))}, {uint32(len(least)), uint32(len(both))}}
	}
	return s
}

func (f *File) bounds(stats *statistics, leaf *Node) (least, greatest []byte) {
	isBytes := leaf.Type == format.ByteArray || leaf.Type == format.FixedLenByteArray
	integer, _ := leaf.Logical.(*format.IntType)
	isSigned := !isBytes && (integer == nil || integer.IsSigned)
	_, isDecimal := leaf.Logical.(*format.DecimalType)
	isCut := stats.ExactMin == thrift.New(false) || stats.ExactMax == thrift.New(false)
	switch {
	case leaf.Type == format.Int96:
		return nil, nil // writers disagree on its order
	case isDecimal && isBytes && (isCut || strings.HasPrefix(f.CreatedBy, "parquet-cpp version")):
		return nil, nil // a text that is cut short is still a bound, but not a number; and that writer compared them wrongly
	case isSigned && stats.Min == nil:
		return stats.SignedMin, stats.SignedMax // the first writers compared everything as signed
	case isSigned || leaf.ordered:
		return stats.Min, stats.Max
	}
	return nil, nil
}
