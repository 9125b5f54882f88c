package guest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/rows"
)

// calls is the state behind one instance's imports. It travels in the context,
// since all instances share one host module.
type calls struct {
	host    abi.Host
	offered []byte // the batch that take copies

	layouts []*rows.Layout
	records []byte     // made from the rows that were last sent
	rows    rows.Batch // that take_rows copies
}

// A RowReader is a host that may be able to give its input as rows, without making records first.
type RowReader interface {
	// ReadRows is [abi.Host.Read] for rows. It reports false if the input must be read as records.
	ReadRows(*rows.Batch, *rows.Layout) bool
}

type callsKey struct{}

// A host function ends its guest by panicking, which the runtime reports as a trap.
var (
	errFailed   = errors.New("it reported a failure")
	errBadRange = errors.New("it passed the host a range outside its memory")
	errBadTake  = errors.New("it called take with a size other than the one offered")
	errNoLayout = errors.New("it named a layout that it has not declared")
)

func (c *calls) offer(batch []byte) int {
	c.offered = batch
	return len(batch)
}

func (c *calls) layout(number int) *rows.Layout {
	if number < 0 || number >= len(c.layouts) {
		panic(errNoLayout)
	}
	return c.layouts[number]
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A call is one call of an import. All its arguments are i32.
type call struct {
	*calls
	memory    api.Memory
	arguments []uint64
}

func (c call) number(i int) int { return int(api.DecodeI32(c.arguments[i])) }

// at returns the guest's memory at the address that is argument i.
func (c call) at(i, size int) []byte {
	data, ok := c.memory.Read(uint32(c.arguments[i]), uint32(size))
	if !ok {
		panic(errBadRange)
	}
	return data
}

// span returns the range of memory that is arguments i and i+1.
func (c call) span(i int) []byte { return c.at(i, c.number(i+1)) }

func (c call) receive(port int) []byte {
	if port == abi.None {
		return c.host.Read()
	}
	return c.host.Receive(port)
}

func (c call) take() {
	if len(c.span(0)) != len(c.offered) {
		panic(errBadTake)
	}
	copy(c.span(0), c.offered)
}

func (c call) declare() int {
	layout, err := rows.Parse(c.span(0))
	check(err)
	if len(c.layouts) == abi.MaxLayouts {
		panic(fmt.Errorf("it declared more than %d layouts", abi.MaxLayouts))
	}
	c.layouts = append(c.layouts, layout)
	return len(c.layouts) - 1
}

func (c call) sendRows() {
	var err error
	c.records, err = c.layout(c.number(1)).AppendRecords(c.records[:0], c.span(2))
	check(err)
	c.host.Send(c.number(0), c.records)
}

func (c call) receiveRows() int {
	port, layout := c.number(0), c.layout(c.number(1))
	reader, canRead := c.host.(RowReader)
	isRead := canRead && port == abi.None && reader.ReadRows(&c.rows, layout)
	if !isRead {
		check(c.rows.Convert(layout, c.receive(port)))
	}
	sizes := c.at(2, 8)
	binary.LittleEndian.PutUint32(sizes, uint32(len(c.rows.Texts)))
	binary.LittleEndian.PutUint32(sizes[4:], uint32(len(c.rows.Encoded)))
	return c.rows.Count
}

func (c call) takeRows() {
	c.rows.CopyTo(c.at(0, len(c.rows.Rows)), c.at(1, len(c.rows.Texts)+len(c.rows.Encoded)), uint64(uint32(c.arguments[1])))
}

func exportHost(ctx context.Context, runtime wazero.Runtime) error {
	builder := runtime.NewHostModuleBuilder(abi.Module)
	export := func(name string, arguments, results int, do func(call)) {
		i32 := []api.ValueType{api.ValueTypeI32}
		builder.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, m api.Module, stack []uint64) {
			do(call{ctx.Value(callsKey{}).(*calls), m.Memory(), stack})
		}), slices.Repeat(i32, arguments), slices.Repeat(i32, results)).Export(name)
	}
	procedure := func(name string, arguments int, do func(call)) { export(name, arguments, 0, do) }
	function := func(name string, arguments int, do func(call) int) {
		export(name, arguments, 1, func(c call) { c.arguments[0] = api.EncodeI32(int32(do(c))) })
	}

	function("params", 0, func(c call) int { return c.offer(c.host.Params()) })
	function("plan", 2, func(c call) int { return c.host.Plan(c.span(0)) })
	function("wiring", 0, func(c call) int { return c.offer(c.host.Wiring()) })
	function("next", 0, func(c call) int { return c.offer(c.host.Read()) })
	function("receive", 1, func(c call) int { return c.offer(c.receive(c.number(0))) })
	function("file", 0, func(c call) int { return c.offer(c.host.File()) })
	function("side_file", 2, func(c call) int { return c.offer(c.host.SideFile(c.span(0))) })
	procedure("take", 2, call.take)
	procedure("write", 2, func(c call) { c.host.Write(c.span(0)) })
	procedure("send", 3, func(c call) { c.host.Send(c.number(0), c.span(1)) })
	function("layout", 2, call.declare)
	procedure("send_rows", 4, call.sendRows)
	function("receive_rows", 3, call.receiveRows)
	procedure("take_rows", 2, call.takeRows)
	procedure("count", 2, func(c call) { c.host.Count(c.span(0)) })
	procedure("done", 0, func(c call) { c.host.Done() })
	procedure("fail", 2, func(c call) {
		c.host.Fail(c.span(0))
		panic(errFailed)
	})
	_, err := builder.Instantiate(ctx)
	return err
}
