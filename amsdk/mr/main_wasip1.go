package mr

import (
	"runtime"
	"unsafe"
)

// Main runs the job that build connects. Call it from the main function.
func Main(build func(*Job)) { serve(wasmHost{}, build) }

type wasmHost struct{}

func (wasmHost) Params() []byte              { return take(hostParams()) }
func (wasmHost) Plan(plan []byte) int        { return int(hostPlan(span(plan))) }
func (wasmHost) Read() []byte                { return take(hostNext()) }
func (wasmHost) Select(output int)           { hostSelect(uint32(output)) }
func (wasmHost) Write(batch []byte)          { hostWrite(span(batch)) }
func (wasmHost) File() []byte                { return take(hostFile()) }
func (wasmHost) SideFile(name []byte) []byte { return take(hostSideFile(span(name))) }
func (wasmHost) Count(batch []byte)          { hostCount(span(batch)) }
func (wasmHost) Done()                       { hostDone() }
func (wasmHost) Fail(failure []byte)         { hostFail(span(failure)) }

func take(size uint32) []byte {
	batch := make([]byte, size)
	hostTake(span(batch))
	// Nothing preempts a goroutine in wasm, so let the garbage collector run. A
	// collection that this batch has started would otherwise last long, and slow
	// every store of a pointer until it ends.
	runtime.Gosched()
	return batch
}

func span(b []byte) (unsafe.Pointer, uint32) {
	return unsafe.Pointer(unsafe.SliceData(b)), uint32(len(b))
}

//go:wasmimport bobbin_mr_v1 params
func hostParams() uint32

//go:wasmimport bobbin_mr_v1 plan
func hostPlan(plan unsafe.Pointer, size uint32) int32

//go:wasmimport bobbin_mr_v1 next
func hostNext() uint32

//go:wasmimport bobbin_mr_v1 take
func hostTake(batch unsafe.Pointer, size uint32)

//go:wasmimport bobbin_mr_v1 select
func hostSelect(output uint32)

//go:wasmimport bobbin_mr_v1 write
func hostWrite(batch unsafe.Pointer, size uint32)

//go:wasmimport bobbin_mr_v1 file
func hostFile() uint32

//go:wasmimport bobbin_mr_v1 side_file
func hostSideFile(name unsafe.Pointer, size uint32) uint32

//go:wasmimport bobbin_mr_v1 count
func hostCount(batch unsafe.Pointer, size uint32)

//go:wasmimport bobbin_mr_v1 done
func hostDone()

//go:wasmimport bobbin_mr_v1 fail
func hostFail(failure unsafe.Pointer, size uint32)
