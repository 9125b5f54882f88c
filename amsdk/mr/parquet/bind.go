package parquet

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// A binder finds the columns of one file that a source's fields are read from.
type binder struct {
	file    *decode.File
	maxText int
	around  []string         // the names of the fields that are being bound, outermost first
	columns []*decode.Column // all that are read
	lacked  []string         // the fields that the file has no column for, unless they are Optional
}

func problemf(format string, args ...any) error { return decode.Problem(fmt.Sprintf(format, args...)) }

// find returns the node in a group that a field names, or nil if the field can do without one.
func (b *binder) find(group *decode.Node, field *abi.Field) (*decode.Node, error) {
	node, within := group, group
	for _, member := range field.Members() {
		if node != group && (!node.IsGroup || node.Repeated || repeatedIn(node) != nil) {
			return nil, mismatch(node, false, &abi.Field{Kind: abi.Struct})
		}
		var err error
		within = node
		if node, err = child(within, member); err != nil {
			return nil, err
		}
		if node == nil || isAlwaysNull(node) {
			break
		}
	}
	if node == nil && within == group && len(field.Members()) > 1 { // a column may have the whole path as its name, as in CSV
		var err error
		if node, err = child(group, abi.Member{Name: field.Name}); err != nil {
			return nil, err
		}
	}
	if node != nil {
		return node, nil
	}
	name := strings.Join(append(b.around, field.Name), ".")
	if !takesNull(field) {
		return nil, problemf("no column is called %q; there are %s: "+
			"tag the field with `parquet:\"another name\"` or `parquet:\",optional\"`", name, listNames(within))
	}
	if !field.Optional {
		b.lacked = append(b.lacked, name)
	}
	return nil, nil
}

func child(group *decode.Node, member abi.Member) (*decode.Node, error) {
	names := make([][]byte, len(group.Children))
	for i, c := range group.Children {
		names[i] = []byte(c.Name)
	}
	switch places := format.MatchName(names, abi.Field{Name: member.Name, Path: []abi.Member{member}}); len(places) {
	case 0:
		return nil, nil
	case 1:
		return group.Children[places[0]], nil
	default:
		return nil, problemf("the columns %q and %q could both be %q: give the field a tag with the exact name",
			group.Children[places[0]].Path(), group.Children[places[1]].Path(), member.Name)
	}
}

func listNames(group *decode.Node) string {
	const shown = 30
	var names []string
	for _, c := range group.Children[:min(len(group.Children), shown)] {
		names = append(names, fmt.Sprintf("%.100q", c.Name))
	}
	if more := len(group.Children) - shown; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// isAlwaysNull recognises the type that writers give a column in which they met no value.
func isAlwaysNull(node *decode.Node) bool {
	_, isNull := node.Logical.(*meta.NullType)
	return isNull && !node.IsGroup && !node.Repeated && node.Defined > 0
}

// column binds a field that is not nested. An element is one repetition of its node.
func (b *binder) column(node *decode.Node, isElement bool, field *abi.Field, last bool) (*inputColumn, error) {
	if node.IsGroup || node.Repeated && !isElement {
		return nil, mismatch(node, isElement, field)
	}
	stored := storedTypeOf(node)
	// Others write durations as plain integers too, but in units that Parquet does not record.
	if field.Duration && node.Type == meta.Int64 && stored.tick == 0 && strings.HasPrefix(b.file.CreatedBy, "bobbin") {
		stored.tick = time.Nanosecond
	}
	conversion, ok := stored.convertTo(field, b.maxText)
	if !ok {
		return nil, mismatch(node, isElement, field)
	}
	c := &inputColumn{Column: decode.Column{Node: node}, field: field, last: last, conversion: conversion}
	b.columns = append(b.columns, &c.Column)
	return c, nil
}

// repeatedIn returns the node that repeats in a group that stands for a list or a map, and else nil.
func repeatedIn(group *decode.Node) *decode.Node {
	switch group.Logical.(type) {
	case *meta.ListType, *meta.MapType:
		if len(group.Children) == 1 && group.Children[0].Repeated {
			return group.Children[0]
		}
	}
	return nil
}

// A nodeShape is how a node is laid out, under the format's rules for the lists and maps of all writers.
type nodeShape struct {
	kind              abi.Kind     // List, Map, Struct, or zero for a value
	defined           int32        // the least level at which it is not null
	repeated, element *decode.Node // these are the same in a map, and in the lists of older writers
}

func shapeOf(node *decode.Node, isElement bool) nodeShape {
	repeated := repeatedIn(node)
	_, isMap := node.Logical.(*meta.MapType)
	switch {
	case node.Repeated && !isElement:
		return nodeShape{abi.List, node.Defined - 1, node, node}
	case !node.IsGroup:
		return nodeShape{defined: node.Defined}
	case repeated == nil:
		return nodeShape{kind: abi.Struct, defined: node.Defined}
	case isMap && (len(repeated.Children) == 1 || len(repeated.Children) == 2):
		return nodeShape{abi.Map, node.Defined, repeated, repeated}
	case len(repeated.Children) != 1 || repeated.Children[0].Repeated || repeated.Name == "array" || repeated.Name == node.Name+"_tuple":
		return nodeShape{abi.List, node.Defined, repeated, repeated}
	}
	return nodeShape{abi.List, node.Defined, repeated, repeated.Children[0]}
}

// part binds any field to a node, which is nil if the file has none.
func (b *binder) part(node *decode.Node, isElement bool, field *abi.Field, last bool) (*part, error) {
	p := &part{field: field, last: last, node: node}
	if node == nil || isAlwaysNull(node) {
		return p, nil
	}
	shape := shapeOf(node, isElement)
	p.defined, p.repeated, p.within = shape.defined, shape.repeated, node.Repeats
	if shape.repeated == node {
		p.within--
	}
	if field.Name != "" {
		b.around = append(b.around, field.Name)
		defer func() { b.around = b.around[:len(b.around)-1] }()
	}
	var err error
	add := func(node *decode.Node, isElement bool, field *abi.Field, last bool) {
		var member *part
		if err == nil {
			member, err = b.part(node, isElement, field, last)
		}
		if err == nil {
			p.parts, p.cursors = append(p.parts, member), append(p.cursors, member.cursors...)
		}
	}
	switch kind := field.Kind; {
	case !kind.IsNested():
		c, err := b.column(node, isElement, field, last)
		p.cursors = []*cursor{{inputColumn: c}}
		return p, err
	case kind == abi.List && shape.repeated != nil:
		add(shape.element, shape.element == shape.repeated, &field.Fields[0], false)
	case kind != shape.kind:
		return nil, mismatch(node, isElement, field)
	case kind == abi.Map && len(shape.element.Children) == 1: // a set
		add(shape.element.Children[0], false, &field.Fields[0], false)
		value := field.Fields[1]
		value.Optional = true
		add(nil, false, &value, false)
	case kind == abi.Map:
		add(shape.element.Children[0], false, &field.Fields[0], false)
		add(shape.element.Children[1], false, &field.Fields[1], false)
	default:
		for i := 0; i < len(field.Fields) && err == nil; i++ {
			var member *decode.Node
			member, err = b.find(node, &field.Fields[i])
			add(member, false, &field.Fields[i], last && i == len(field.Fields)-1)
		}
	}
	if err == nil && len(p.cursors) == 0 {
		return p, b.addLevels(p)
	}
	return p, err
}

// addLevels gives a part none of whose values are read a column that shows its shape.
func (b *binder) addLevels(p *part) error {
	leaf := p.node
	for len(leaf.Children) > 0 {
		leaf = leaf.Children[0]
	}
	if leaf.IsGroup {
		return problemf("column %q is a group without members, which cannot be read: leave its field out", leaf.Path())
	}
	c := &inputColumn{Column: decode.Column{Node: leaf, LevelsOnly: true}}
	b.columns, p.cursors = append(b.columns, &c.Column), []*cursor{{inputColumn: c}}
	return nil
}

func mismatch(node *decode.Node, isElement bool, field *abi.Field) error {
	stored := node.Type.String()
	if kind := shapeOf(node, isElement).kind; kind != 0 {
		stored = "a " + kind.String()
	} else if node.Logical != nil {
		stored = node.Logical.String()
	}
	advice := "leave its field out"
	if best := bestField(node, isElement); best.Kind != 0 {
		advice = "declare its field as " + goType(&best)
	}
	return problemf("column %q is %s, which cannot be read as %s: %s", node.Path(), stored, goType(field), advice)
}

// bestField returns the field that holds a node's values best. It leaves out the members of structs.
func bestField(node *decode.Node, isElement bool) abi.Field {
	switch shape := shapeOf(node, isElement); shape.kind {
	case abi.Struct:
		return abi.Field{Kind: abi.Struct}
	case abi.List:
		return abi.Field{Kind: abi.List, Fields: abi.Schema{bestField(shape.element, shape.element == shape.repeated)}}
	case abi.Map:
		fields := abi.Schema{{}, {Kind: abi.Struct}}
		for i, c := range shape.element.Children {
			fields[i] = bestField(c, false)
		}
		return abi.Field{Kind: abi.Map, Fields: fields}
	}
	stored := storedTypeOf(node)
	if stored.isUUID {
		return abi.Field{Kind: abi.String}
	}
	return abi.Field{Kind: stored.kind, Bits: 8 * stored.width, Duration: stored.isTimeOfDay}
}

// goType spells a field's type, without the pointer of one that is Nullable.
func goType(field *abi.Field) string {
	switch kind := field.Kind; {
	case field.Duration:
		return "time.Duration"
	case kind == abi.Int || kind == abi.Uint:
		return kind.String() + strconv.Itoa(cmp.Or(field.Bits, 64))
	case field.Length > 0:
		return fmt.Sprintf("[%d]byte", field.Length)
	case kind == abi.List:
		return "[]" + goType(&field.Fields[0])
	case kind == abi.Map:
		return "map[" + goType(&field.Fields[0]) + "]" + goType(&field.Fields[1])
	}
	names := map[abi.Kind]string{
		abi.Bytes: "[]byte", abi.Float64: "float64", abi.Float32: "float32", abi.Date: "mr.Date", abi.Time: "time.Time",
		abi.Decimal: "mr.Decimal", abi.Struct: "struct{...}",
	}
	return cmp.Or(names[field.Kind], field.Kind.String())
}
