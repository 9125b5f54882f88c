package guest

import (
	"context"
	"errors"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// calls is the state behind one instance's imports. It travels in the context,
// since all instances share one host module.
type calls struct {
	host    abi.Host
	offered []byte // the batch that take copies
}

type callsKey struct{}

// A host function ends its guest by panicking, which the runtime reports as a trap.
var (
	errFailed   = errors.New("it reported a failure")
	errBadRange = errors.New("it passed the host a range outside its memory")
	errBadTake  = errors.New("it called take with a size other than the one offered")
)

func (c *calls) offer(batch []byte) int {
	c.offered = batch
	return len(batch)
}

func exportHost(ctx context.Context, runtime wazero.Runtime) error {
	builder := runtime.NewHostModuleBuilder(abi.Module)
	i32 := api.ValueTypeI32
	// Every function but select takes nothing or a range of guest memory, and returns nothing or a number.
	export := func(name string, params, results []api.ValueType, do func(c *calls, data []byte) int) {
		builder.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, m api.Module, stack []uint64) {
			var data []byte
			if params != nil {
				var ok bool
				if data, ok = m.Memory().Read(uint32(stack[0]), uint32(stack[1])); !ok {
					panic(errBadRange)
				}
			}
			if n := do(ctx.Value(callsKey{}).(*calls), data); results != nil {
				stack[0] = api.EncodeI32(int32(n))
			}
		}), params, results).Export(name)
	}
	span, number := []api.ValueType{i32, i32}, []api.ValueType{i32}

	export("params", nil, number, func(c *calls, _ []byte) int { return c.offer(c.host.Params()) })
	export("plan", span, number, func(c *calls, plan []byte) int { return c.host.Plan(plan) })
	export("next", nil, number, func(c *calls, _ []byte) int { return c.offer(c.host.Read()) })
	export("take", span, nil, func(c *calls, into []byte) int {
		if len(into) != len(c.offered) {
			panic(errBadTake)
		}
		return copy(into, c.offered)
	})
	export("write", span, nil, func(c *calls, batch []byte) int {
		c.host.Write(batch)
		return 0
	})
	export("file", nil, number, func(c *calls, _ []byte) int { return c.offer(c.host.File()) })
	export("side_file", span, number, func(c *calls, name []byte) int { return c.offer(c.host.SideFile(name)) })
	export("count", span, nil, func(c *calls, batch []byte) int {
		c.host.Count(batch)
		return 0
	})
	export("done", nil, nil, func(c *calls, _ []byte) int {
		c.host.Done()
		return 0
	})
	export("fail", span, nil, func(c *calls, failure []byte) int {
		c.host.Fail(failure)
		panic(errFailed)
	})
	builder.NewFunctionBuilder().WithGoFunction(api.GoFunc(func(ctx context.Context, stack []uint64) {
		ctx.Value(callsKey{}).(*calls).host.Select(int(api.DecodeI32(stack[0])))
	}), number, nil).Export("select")
	_, err := builder.Instantiate(ctx)
	return err
}
