package memhost

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/advice"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/transport"
)

// The results that end a test's job, in answer to any call.
const (
	jobFailed    = -2 // the data is the error
	jobSucceeded = -3 // the data is the result
)

// largestRecord is above what a worker of any size takes.
const largestRecord = 128 << 20

// Serve runs one job whose guest is a test in another process, and so in any language. The test sends
// its case as the data of a call, and then speaks the process transport until an answer ends the job.
// The error is about the connection. That of the job goes to the test.
func Serve(calls io.Reader, answers io.Writer) error {
	c, language, err := readCase(calls)
	if err != nil {
		return fmt.Errorf("read the test's case: %w", err)
	}
	pipes := transport.NewPipes(calls, answers, largestRecord)
	result, err := Run(func(host abi.Host) {
		if err := pipes.Serve(host, [32]byte{}); err != nil { // which the host ignores if it has a reason already
			host.Fail(abi.Failure{Message: "the job crashed: " + err.Error()}.Encode())
		}
	}, c)

	// The test may be sending records that nobody wants any longer, and reads its answer only after that.
	drained := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, calls)
		drained <- err
	}()
	if err != nil {
		err = pipes.Answer(jobFailed, []byte(advice.In(language, err.Error())))
	} else {
		err = pipes.Answer(jobSucceeded, result.encode())
	}
	return errors.Join(err, <-drained)
}

func readCase(calls io.Reader) (c Case, language string, _ error) {
	c = Case{NamedInputs: map[string]Files{}, SideFiles: Files{}, Params: map[string]string{}}
	call, err := abi.ReadCall(calls)
	if err != nil {
		return c, "", err
	}
	batch, err := io.ReadAll(io.LimitReader(calls, int64(call.Length)))
	for err == nil && len(batch) > 0 {
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok {
			return c, "", errors.New("it ends within a record")
		}
		batch = rest
		if string(key) == "language" {
			language = string(value)
		} else {
			err = c.set(string(key), string(value))
		}
	}
	c.Input = c.NamedInputs[""]
	delete(c.NamedInputs, "")
	return c, language, err
}

func (c *Case) set(key, value string) (err error) {
	switch kind, name, _ := strings.Cut(key, "/"); kind {
	case "input":
		input, path, _ := strings.Cut(name, "/")
		if c.NamedInputs[input] == nil {
			c.NamedInputs[input] = Files{}
		}
		c.NamedInputs[input][path] = value
	case "file":
		c.SideFiles[name] = value
	case "param":
		c.Params[name] = value
	case "skip-bad-records":
		c.SkipBadRecords, err = strconv.Atoi(value)
	default:
		err = fmt.Errorf("it has the unknown key %q", key)
	}
	return err
}

func (r Result) encode() (batch []byte) {
	add := func(key, value string) { batch = abi.AppendRecord(batch, []byte(key), []byte(value)) }
	add("output/", r.Output)
	for name, text := range r.NamedOutputs {
		add("output/"+name, text)
	}
	for path, contents := range r.Files {
		add("file/"+path, contents)
	}
	for name, total := range r.Counters {
		add("counter/"+name, strconv.FormatInt(total, 10))
	}
	for _, text := range r.BadRecords {
		add("bad-record/", text)
	}
	return batch
}
