package guest

import (
	"context"
	"errors"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/transport"
)

// imports is the state behind one instance's imports. It travels in the context,
// since all instances share one host module.
type imports struct {
	transport.Calls
	offered []byte // the batch that take copies
}

type importsKey struct{}

// The runtime reports a host function's panic as a trap.
var (
	errBadRange = errors.New("it passed the host a range outside its memory")
	errBadTake  = errors.New("it called take with a size other than the one offered")
)

func (c *imports) offer(batch []byte) int {
	c.offered = batch
	return len(batch)
}

// A call is one call of an import. All its arguments are i32.
type call struct {
	*imports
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

func (c call) take() {
	if len(c.span(0)) != len(c.offered) {
		panic(errBadTake)
	}
	copy(c.span(0), c.offered)
}

func (c call) offerRows() int {
	count, sizes := c.ReceiveRows(c.number(0), c.number(1))
	copy(c.at(2, len(sizes)), sizes[:])
	return count
}

func (c call) takeRows() {
	c.Rows.CopyTo(c.at(0, len(c.Rows.Rows)), c.at(1, len(c.Rows.Texts)+len(c.Rows.Encoded)), uint64(uint32(c.arguments[1])))
}

func exportHost(ctx context.Context, runtime wazero.Runtime) error {
	builder := runtime.NewHostModuleBuilder(abi.Module)
	export := func(name string, arguments, results int, do func(call)) {
		i32 := []api.ValueType{api.ValueTypeI32}
		builder.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, m api.Module, stack []uint64) {
			do(call{ctx.Value(importsKey{}).(*imports), m.Memory(), stack})
		}), slices.Repeat(i32, arguments), slices.Repeat(i32, results)).Export(name)
	}
	procedure := func(name string, arguments int, do func(call)) { export(name, arguments, 0, do) }
	function := func(name string, arguments int, do func(call) int) {
		export(name, arguments, 1, func(c call) { c.arguments[0] = api.EncodeI32(int32(do(c))) })
	}

	function("params", 0, func(c call) int { return c.offer(c.Host.Params()) })
	function("plan", 2, func(c call) int { return c.Host.Plan(c.span(0)) })
	function("wiring", 0, func(c call) int { return c.offer(c.Host.Wiring()) })
	function("next", 0, func(c call) int { return c.offer(c.Host.Read()) })
	function("receive", 1, func(c call) int { return c.offer(c.Receive(c.number(0))) })
	function("file", 0, func(c call) int { return c.offer(c.Host.File()) })
	function("side_file", 2, func(c call) int { return c.offer(c.Host.SideFile(c.span(0))) })
	procedure("take", 2, call.take)
	procedure("write", 2, func(c call) { c.Host.Write(c.span(0)) })
	procedure("send", 3, func(c call) { c.Host.Send(c.number(0), c.span(1)) })
	function("layout", 2, func(c call) int { return c.Declare(c.span(0)) })
	procedure("send_rows", 4, func(c call) { c.SendRows(c.number(0), c.number(1), c.span(2)) })
	function("receive_rows", 3, call.offerRows)
	procedure("take_rows", 2, call.takeRows)
	procedure("count", 2, func(c call) { c.Host.Count(c.span(0)) })
	procedure("done", 0, func(c call) { c.Host.Done() })
	procedure("fail", 2, func(c call) { c.Fail(c.span(0)) })
	_, err := builder.Instantiate(ctx)
	return err
}
