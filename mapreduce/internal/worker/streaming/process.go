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
	// stderrGrace is how long standard error is still read once a program is
	// over. Only a process that left the program's group can hold it open.
	stderrGrace = time.Second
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

	// A full buffer is sent on input or output, and returned for reuse on the matching Done channel.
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
	inputDone, output, exited := p.inputDone, p.output, p.exited // each becomes nil when it is finished
	for output != nil || exited != nil {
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
			switch {
			case open:
				c.take(data)
				p.outputDone <- data
			case p.readErr != nil:
				return p.readErr
			default:
				output = nil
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
		input: make(chan []byte, 1), inputDone: make(chan []byte, 1),
		output: make(chan []byte, 2), outputDone: make(chan []byte, 2),
	}
	var theirs [3]*os.File // the program's ends of the pipes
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

// write feeds standard input. Once the program has closed that, it returns no
// buffer, so no more input is made.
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
	_ = p.stderr.SetReadDeadline(time.Now().Add(stderrGrace)) // cannot fail on a pipe
	p.helpers.Wait()
	closeAll(p.stderr)
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close() // a pipe has nothing to flush
	}
}
