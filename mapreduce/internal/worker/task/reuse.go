package task

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"path"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// RunIncremental is [Runner.Run] for a task with a key. It copies the files of the task's kept result
// to the output, if it has one that is whole. Otherwise it runs the task, and keeps the result.
func (r *Runner) RunIncremental(ctx context.Context, t *mapreducev1.Task, progress *Progress) *mapreducev1.Result {
	recorder, err := memo.NewRecorder(r.Scratch)
	if err != nil {
		return &mapreducev1.Result{Attempt: t.Attempt, Failure: failureOf(err)}
	}
	defer recorder.Close()
	if t.Kept != nil {
		copies, err := recorder.Download(ctx, r.Store, t.Kept.Memo)
		if err == nil {
			return r.restore(t, copies, progress)
		}
		slog.Warn("a task runs again, since its kept result cannot be read", "error", err)
	}
	result := r.runRecorded(ctx, t, progress, recorder)
	if result.Failure != nil {
		return result
	}
	described, size, data, err := recorder.Finish(t.Key)
	if err == nil {
		result.Memo = described
		note, _ := proto.Marshal(result) // If it cannot be encoded, it cannot be reported either.
		err = r.Store.Put(ctx, t.Key, described.Id, note, size, func() io.Reader { return ticking{data(), progress} })
	}
	if err != nil {
		slog.Warn("a task's result is not kept", "error", rpc.Message(err))
		result.Unkept = true
	}
	return result
}

// ticking counts reading as progress.
type ticking struct {
	io.Reader
	progress *Progress
}

func (t ticking) Read(p []byte) (int, error) {
	t.progress.Step()
	return t.Reader.Read(p)
}

func (r *Runner) restore(t *mapreducev1.Task, copies []*memo.Copy, progress *Progress) *mapreducev1.Result {
	result := proto.CloneOf(t.Kept)
	result.Attempt = t.Attempt
	for _, c := range copies {
		file, err := r.Output.Create(t.Destination, finalName(t, c.Name))
		if err == nil {
			if _, err = io.Copy(file, ticking{c.Content(), progress}); err == nil {
				err = file.Sync()
			}
			err = cmp.Or(err, file.Close())
		}
		if err != nil {
			return &mapreducev1.Result{Attempt: t.Attempt, Failure: failureOf(err)}
		}
	}
	return result
}

// runRecorded has the task number each output's part like the output itself. A later run
// may give the same task other parts, if files have come or gone before its own.
func (r *Runner) runRecorded(ctx context.Context, t *mapreducev1.Task, progress *Progress, recorder *memo.Recorder) *mapreducev1.Result {
	output, keep, parts := r.Output, r.Keep, &mapreducev1.Task{Stage: t.Stage, Index: t.Index}
	defer func() { r.Output, r.Keep = output, keep }()
	for i, o := range t.Outputs {
		parts.Outputs = append(parts.Outputs, &mapreducev1.TaskOutput{Part: o.Part})
		o.Part = int32(i)
	}
	r.Output = recordedOutput{output, parts, recorder}
	r.Keep = func(name string) (io.WriteCloser, error) {
		file, err := keep(name)
		if err != nil {
			return nil, err
		}
		c := recorder.Begin(strings.TrimPrefix(name, t.Destination), true)
		c.Keep()
		return struct {
			io.Writer
			io.Closer
		}{io.MultiWriter(file, c), file}, nil
	}
	return r.Run(ctx, t, progress)
}

// finalName returns what a recorded file is called in the output of the run that t is a part of.
func finalName(t *mapreducev1.Task, name string) string {
	dir, base := path.Split(name)
	var number int
	if _, err := fmt.Sscanf(base, partName, &number); err != nil || number >= len(t.Outputs) {
		return badRecordsName(t)
	}
	return dir + fmt.Sprintf(partName, t.Outputs[number].Part) + strings.TrimPrefix(base, fmt.Sprintf(partName, number))
}

type recordedOutput struct {
	storage.Output
	task     *mapreducev1.Task
	recorder *memo.Recorder
}

func (o recordedOutput) Create(attempt, name string) (storage.Writer, error) {
	file, err := o.Output.Create(attempt, finalName(o.task, name))
	if err != nil {
		return nil, err
	}
	return recordedFile{file, o.recorder.Begin(name, false)}, nil
}

type recordedFile struct {
	storage.Writer
	copy *memo.Copy
}

func (f recordedFile) Write(p []byte) (int, error) { return io.MultiWriter(f.Writer, f.copy).Write(p) }

func (f recordedFile) Sync() error {
	f.copy.Keep()
	return f.Writer.Sync()
}
