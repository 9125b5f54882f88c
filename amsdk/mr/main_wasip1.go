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
func (wasmHost) Wiring() []byte              { return take(hostWiring()) }
func (wasmHost) Receive(port int) []byte     { return take(hostReceive(int32(port))) }
func (wasmHost) Write(batch []byte)          { hostWrite(span(batch)) }
func (wasmHost) File() []byte                { return take(hostFile()) }
func (wasmHost) SideFile(name []byte) []byte { return take(hostSideFile(span(name))) }
func (wasmHost) Count(batch []byte)          { hostCount(span(batch)) }
func (wasmHost) Done()                       { hostDone() }
func (wasmHost) Fail(failure []byte)         { hostFail(span(failure)) }

func (wasmHost) Send(port int, batch []byte) {
	data, size := span(batch)
	hostSend(int32(port), data, size)
}

func (wasmHost) declare(layout []byte) int { return int(hostLayout(span(layout))) }

func (wasmHost) sendRows(port, layout int, rows []byte) {
	data, size := span(rows)
	hostSendRows(int32(port), int32(layout), data, size)
}

func (wasmHost) receiveRows(port, layout int) (count, texts, encoded int) {
	var sizes [2]uint32
	n := hostReceiveRows(int32(port), int32(layout), unsafe.Pointer(&sizes))
	return int(n), int(sizes[0]), int(sizes[1])
}

func (wasmHost) takeRows(rows unsafe.Pointer, data []byte) {
	hostTakeRows(rows, unsafe.Pointer(unsafe.SliceData(data)))
	runtime.Gosched() // as in take
}

func take(size uint32) []byte {
	batch := make([]byte, size)
	if size > 0 {
		hostTake(span(batch))
	}
	// Nothing preempts a goroutine in wasm, so let the garbage collector run. A
	// collection that this batch has started would otherwise last long, and slow
	// every store of a pointer until it ends.
	const worthIt = 4 << 10
	if size >= worthIt {
		runtime.Gosched()
	}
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

//go:wasmimport bobbin_mr_v1 wiring
func hostWiring() uint32

//go:wasmimport bobbin_mr_v1 send
func hostSend(port int32, batch unsafe.Pointer, size uint32)

//go:wasmimport bobbin_mr_v1 receive
func hostReceive(port int32) uint32

//go:wasmimport bobbin_mr_v1 layout
func hostLayout(layout unsafe.Pointer, size uint32) uint32

//go:wasmimport bobbin_mr_v1 send_rows
func hostSendRows(port, layout int32, rows unsafe.Pointer, size uint32)

//go:wasmimport bobbin_mr_v1 receive_rows
func hostReceiveRows(port, layout int32, sizes unsafe.Pointer) uint32

//go:wasmimport bobbin_mr_v1 take_rows
func hostTakeRows(rows, data unsafe.Pointer)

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
