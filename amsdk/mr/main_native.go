//go:build !wasip1

package mr

import (
	"bufio"
	"encoding/binary"
	"io"
	"os"
	"syscall"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Main runs the job that build connects. Call it from the main function.
//
// A job runs only inside Bobbin. Started in any other way, it says so and exits.
func Main(build func(*Job)) {
	if os.Getenv(abi.ProcessVariable) != abi.ProcessVersion {
		_, _ = os.Stderr.WriteString("This program is a Bobbin job. Run it with: bobbin run DIR --input PATH --output DIR\n")
		os.Exit(2)
	}
	host := pipeHost{bufio.NewReader(inherit(abi.AnswersDescriptor)), bufio.NewWriter(inherit(abi.CallsDescriptor))}
	host.ask(abi.CallStart, 0, nil) // Native Go's random numbers cannot be seeded.
	serve(host, build)
}

// inherit keeps a descriptor from the programs that a job starts.
func inherit(descriptor int) *os.File {
	syscall.CloseOnExec(descriptor)
	return os.NewFile(uintptr(descriptor), "bobbin")
}

// A pipeHost is the worker that started this process.
type pipeHost struct {
	answers *bufio.Reader
	calls   *bufio.Writer
}

func (h pipeHost) Params() []byte              { return h.ask(abi.CallParams, 0, nil) }
func (h pipeHost) Wiring() []byte              { return h.ask(abi.CallWiring, 0, nil) }
func (h pipeHost) Read() []byte                { return h.ask(abi.CallNext, 0, nil) }
func (h pipeHost) File() []byte                { return h.ask(abi.CallFile, 0, nil) }
func (h pipeHost) SideFile(name []byte) []byte { return h.ask(abi.CallSideFile, 0, name) }
func (h pipeHost) Receive(port int) []byte     { return h.ask(abi.CallReceive, port, nil) }
func (h pipeHost) Write(batch []byte)          { h.Send(0, batch) }
func (h pipeHost) Send(port int, batch []byte) { h.tell(abi.CallSend, port, batch) }
func (h pipeHost) Count(batch []byte)          { h.tell(abi.CallCount, 0, batch) }

func (h pipeHost) Plan(plan []byte) int {
	h.tell(abi.CallPlan, 0, plan)
	stage, _ := h.answer()
	return stage
}

func (h pipeHost) Done() {
	h.tell(abi.CallDone, 0, nil)
	exitOn(h.calls.Flush())
}

func (h pipeHost) Fail(failure []byte) {
	h.tell(abi.CallFail, 0, failure)
	exitOn(h.calls.Flush())
	os.Exit(1)
}

// tell leaves any error to the next flush.
func (h pipeHost) tell(code abi.Code, port int, data []byte) {
	_, _ = h.calls.Write(abi.Call{Code: code, A: int32(port), Length: uint32(len(data))}.Append(h.calls.AvailableBuffer()))
	_, _ = h.calls.Write(data)
}

func (h pipeHost) ask(code abi.Code, port int, data []byte) []byte {
	h.tell(code, port, data)
	_, data = h.answer()
	return data
}

func (h pipeHost) answer() (result int, data []byte) {
	exitOn(h.calls.Flush())
	header, err := h.answers.Peek(abi.AnswerSize)
	exitOn(err)
	result, data = int(int32(binary.LittleEndian.Uint32(header))), make([]byte, binary.LittleEndian.Uint32(header[4:]))
	_, _ = h.answers.Discard(abi.AnswerSize) // which are buffered
	_, err = io.ReadFull(h.answers, data)
	exitOn(err)
	return result, data
}

// exitOn is for a broken pipe. The worker has then given this run up, and knows why.
func exitOn(err error) {
	if err != nil {
		os.Exit(1)
	}
}
