package decode

import (
	"fmt"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// maxDepth bounds the nesting of a schema. A list or a map counts twice.
	maxDepth = 200
	// nodeCost is about the memory of a Node, and of its Chunk.
	nodeCost = 384
)

// A Node is a column of a file, or a group of columns.
type Node struct {
	Name     string
	Children []*Node
	IsGroup  bool
	Repeated bool
	// Defined is the least definition level of an entry in which the node is present.
	// Repeats is the repetition level of the innermost repeated node at or above it.
	Defined, Repeats int32

	Type    format.Type
	Width   int                     // of a value in bytes, or zero if that varies
	Logical format.LogicalTypeValue // may be nil

	parent  *Node
	index   int  // among the leaves
	ordered bool // the file says in which order its statistics are
}

// Path returns the names that lead to n, with dots between them.
func (n *Node) Path() string {
	if n.parent == nil || n.parent.parent == nil {
		return n.Name
	}
	return n.parent.Path() + "." + n.Name
}

func (f *File) readSchema(elements *list) (err error) {
	if err := f.memory.take(int64(elements.count)*nodeCost, "the schema"); err != nil {
		return err
	}
	f.Root, err = f.readNode(elements, nil, 0)
	if err == nil && elements.count > 0 {
		return damaged("its schema has columns that are in no group")
	}
	f.chunks = make([]Chunk, len(f.leaves))
	return err
}

func (f *File) readNode(elements *list, parent *Node, depth int) (*Node, error) {
	var e format.SchemaElement
	switch {
	case depth > maxDepth:
		return nil, Problem(fmt.Sprintf("the file's columns are nested more than %d deep, which is the limit", maxDepth))
	case elements.count == 0 || elements.decodeNext(&e) != nil:
		return nil, damaged("its schema cannot be read")
	}
	n := &Node{Name: e.Name, parent: parent, Type: e.Type.V, Logical: logicalType(&e)}
	n.IsGroup = parent == nil || e.NumChildren.V > 0 || !e.Type.Valid
	if parent != nil {
		n.Defined, n.Repeats, n.Repeated = parent.Defined, parent.Repeats, e.RepetitionType.V == format.Repeated
		if e.RepetitionType.V != format.Required {
			n.Defined++
		}
		if n.Repeated {
			n.Repeats++
		}
	}
	if !n.IsGroup {
		n.index, f.leaves = len(f.leaves), append(f.leaves, n)
		return n, n.setWidth(int(e.TypeLength.V))
	}
	for range e.NumChildren.V {
		child, err := f.readNode(elements, n, depth+1)
		if err != nil {
			return nil, err
		}
		n.Children = append(n.Children, child)
	}
	return n, nil
}

func (n *Node) setWidth(length int) error {
	switch {
	case n.Type == format.Boolean:
		n.Width = 1
	case n.Type == format.Int32 || n.Type == format.Float:
		n.Width = 4
	case n.Type == format.Int64 || n.Type == format.Double:
		n.Width = 8
	case n.Type == format.Int96:
		n.Width = 12
	case n.Type == format.FixedLenByteArray && length > 0:
		n.Width = length
	case n.Type != format.ByteArray:
		return damaged("column %q has no valid type", n.Path())
	}
	return nil
}

// logicalType also understands the annotations that older writers use.
func logicalType(e *format.SchemaElement) format.LogicalTypeValue {
	if e.LogicalType.Value != nil || !e.ConvertedType.Valid {
		return e.LogicalType.Value
	}
	millis, micros := format.TimeUnit{Value: &format.MilliSeconds{}}, format.TimeUnit{Value: &format.MicroSeconds{}}
	switch old := e.ConvertedType.V; old {
	case deprecated.UTF8, deprecated.Enum, deprecated.Json:
		return &format.StringType{}
	case deprecated.Map, deprecated.MapKeyValue:
		return &format.MapType{}
	case deprecated.List:
		return &format.ListType{}
	case deprecated.Decimal:
		return &format.DecimalType{Scale: e.Scale.V, Precision: e.Precision.V}
	case deprecated.Date:
		return &format.DateType{}
	case deprecated.TimeMillis:
		return &format.TimeType{Unit: millis}
	case deprecated.TimeMicros:
		return &format.TimeType{Unit: micros}
	case deprecated.TimestampMillis:
		return &format.TimestampType{Unit: millis}
	case deprecated.TimestampMicros:
		return &format.TimestampType{Unit: micros}
	case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
		return &format.IntType{BitWidth: 8 << (old - deprecated.Uint8)}
	}
	return nil
}
