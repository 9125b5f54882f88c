package streaming

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	pipeBuffer = 64 << 10
	// lastWords is how long standard error is read once a program is over. Only
	// a process that left its group can hold it open.
	lastWords = time.Second
)

// A conversation is what passes between a task and one run of a program. The
// functions feed and take are called in turn by one goroutine, and may panic.
type conversation struct {
	// feed appends the next input to a buffer, and nothing at the end.
	feed func([]byte) []byte
	// take gets the next bytes of output, and does not keep them.
	take   func([]byte)
	stderr func(*bufio.Reader)
	// mayFail keeps the output coming after an exit status other than zero.
	mayFail bool
}

// A process is a running program. Each of its pipes has a goroutine, so that it
// may read and print in any order.
type process struct {
	cmd                   *exec.Cmd
	stdin, stdout, stderr *os.File
	helpers               sync.WaitGroup

	// Buffers go round: a full one goes one way, and comes back empty.
	input, inputDone   chan []byte
	output, outputDone chan []byte
	exited             chan error
	over               chan struct{} // closed when the conversation ends
	readErr            error         // set before output is closed
}

// converse runs cmd until it has exited and its output has ended, and leaves no
// process of its group behind. It need not read all of its input.
func converse(ctx context.Context, cmd *exec.Cmd, c conversation) error {
	p, err := start(cmd, c.stderr)
	if err != nil {
		return err
	}
	defer p.stop()

	var status error
	for inputDone, output, exited := p.inputDone, p.output, p.exited; output != nil || exited != nil; {
		select {
		case buffer := <-inputDone:
			buffer = c.feed(buffer[:0])
			if len(buffer) > 0 {
				p.input <- buffer
			} else {
				p.input <- nil
				inputDone = nil
			}
		case data, open := <-output:
			if open {
				c.take(data)
				p.outputDone <- data
			} else if output = nil; p.readErr != nil {
				return p.readErr
			}
		case status = <-exited:
			exited = nil
			if status != nil && !c.mayFail {
				return status
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return status
}

func start(cmd *exec.Cmd, stderr func(*bufio.Reader)) (*process, error) {
	p := &process{
		cmd: cmd, exited: make(chan error, 1), over: make(chan struct{}),
		input: make(chan []byte, 1), inputDone: make(chan []byte, 1), output: make(chan []byte, 2), outputDone: make(chan []byte, 2),
	}
	var theirs [3]*os.File
	var failed [3]error
	theirs[0], p.stdin, failed[0] = os.Pipe()
	p.stdout, theirs[1], failed[1] = os.Pipe()
	p.stderr, theirs[2], failed[2] = os.Pipe()
	defer closeAll(theirs[:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := cmp.Or(failed[:]...)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		closeAll(p.stdin, p.stdout, p.stderr)
		return nil, err
	}
	p.inputDone <- nil
	for range cap(p.outputDone) {
		p.outputDone <- make([]byte, pipeBuffer)
	}
	p.helpers.Go(p.write)
	p.helpers.Go(p.read)
	p.helpers.Go(func() { stderr(bufio.NewReader(p.stderr)) })
	p.helpers.Go(func() { p.exited <- cmd.Wait() })
	return p, nil
}

// write asks for no more once the program has closed its end.
func (p *process) write() {
	defer p.stdin.Close()
	for {
		select {
		case data := <-p.input:
			if data == nil {
				return
			}
			if _, err := p.stdin.Write(data); err != nil {
				return
			}
			p.inputDone <- data
		case <-p.over:
			return
		}
	}
}

func (p *process) read() {
	defer close(p.output)
	for {
		select {
		case buffer := <-p.outputDone:
			n, err := p.stdout.Read(buffer[:cap(buffer)])
			if err != nil {
				if !errors.Is(err, io.EOF) {
					p.readErr = err
				}
				return
			}
			p.output <- buffer[:n]
		case <-p.over:
			return
		}
	}
}

func (p *process) stop() {
	// The group is usually empty by now, and the program itself may have left it.
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	_ = p.cmd.Process.Kill()
	close(p.over)
	closeAll(p.stdin, p.stdout)
	_ = p.stderr.SetReadDeadline(time.Now().Add(lastWords)) // a pipe always takes one
	p.helpers.Wait()
	closeAll(p.stderr)
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close() // a pipe has nothing to flush
	}
}
