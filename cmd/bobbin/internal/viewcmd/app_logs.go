package viewcmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A logReader prints some of the logs of one application.
type logReader struct {
	inv            *invocation
	container      string // empty for all
	stdout, stderr bool
	tail           resource.Bytes
	lines          int
	follow, failed bool

	hosted map[string]bool // the containers in which a task has failed

	mu     sync.Mutex
	source string // the heading of what was printed last
	open   bool   // its last line is not complete
	// sizes holds the size of each log that was read from its start to its end.
	sizes map[client.Log]int64
}

func newAppLogsCommand(inv *invocation) *cobra.Command {
	r := &logReader{inv: inv, sizes: map[client.Log]int64{}}
	cmd := &cobra.Command{
		Use:   "logs [APPLICATION|CONTAINER]",
		Short: "Print what an application's containers wrote",
		Long: `Print what an application's containers wrote, each stream under a heading.
One stream of one container has no heading, and in a pipe its bytes are unchanged.`,
		Example: `  bobbin app logs --follow
  bobbin app logs 7 --failed --lines 20
  bobbin app logs container_1798185600000_0001_01_000002 --stdout > result`,
		Args: command.Arity(0, 1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && strings.HasPrefix(args[0], "container_") {
				r.container = args[0]
			}
			if r.lines < 0 || r.lines > 0 && r.tail > 0 {
				return command.Usagef("give either a --tail, or a number of --lines above zero")
			}
			if inv.JSON && r.follow {
				return command.Usagef("--json prints one document, so it cannot --follow")
			}
			return nil
		},
		RunE: inv.onApplication(r.read),
	}
	flags := cmd.Flags()
	flags.BoolVar(&r.stdout, "stdout", false, "only standard output")
	flags.BoolVar(&r.stderr, "stderr", false, "only standard error")
	flags.Var((*resource.DataSize)(&r.tail), "tail", "only this `size` of the end of each stream")
	flags.IntVarP(&r.lines, "lines", "n", 0, "only so many lines at the end of each stream")
	flags.StringVar(&r.container, "container", "", "only this one: its `id`, its number, its name, or master")
	flags.BoolVar(&r.failed, "failed", false, "only containers that failed, or in which a task did")
	flags.BoolVarP(&r.follow, "follow", "f", false, "go on until the application has ended")
	return cmd
}

// wanted lists the logs to read, of the containers that have started.
func (r *logReader) wanted(report *pb.ApplicationReport) (logs []client.Log) {
	for _, c := range report.Containers {
		chosen := r.container == "" || c.Id == r.container
		failed := hasFailed(c) || r.hosted[c.Id]
		if c.Started == nil || !chosen || r.failed && !failed {
			continue
		}
		log := client.Log{Container: c.Id, Offset: -int64(r.tail), Follow: r.follow}
		log.Stream = pb.LogStream_LOG_STREAM_STDOUT
		if r.stdout || !r.stderr {
			logs = append(logs, log)
		}
		log.Stream = pb.LogStream_LOG_STREAM_STDERR
		if r.stderr || !r.stdout {
			logs = append(logs, log)
		}
	}
	return logs
}

func hasFailed(c *pb.ContainerStatus) bool {
	switch c.Reason {
	case pb.ExitReason_EXIT_REASON_FAILED, pb.ExitReason_EXIT_REASON_OUT_OF_MEMORY, pb.ExitReason_EXIT_REASON_TIMEOUT:
		return true
	}
	return false
}

// findFailedTasks is needed because a worker outlives a task that fails in it.
// The local history keeps no tasks, so there it finds none.
func (r *logReader) findFailedTasks(ctx context.Context, app application) error {
	if !r.failed || app.cluster == nil {
		return nil
	}
	page, err := app.cluster.Service.ListTasks(ctx, &pb.ListTasksRequest{
		ApplicationId: app.report.Id, Outcome: pb.TaskOutcome_TASK_OUTCOME_FAILED,
	})
	r.hosted = map[string]bool{}
	for _, attempt := range page.GetAttempts() {
		r.hosted[attempt.ContainerId] = true
	}
	return err
}

func (r *logReader) read(ctx context.Context, app application) (err error) {
	if r.container != "" {
		if r.container, err = findContainer(app.report, r.container); err != nil {
			return err
		}
	}
	if err := r.findFailedTasks(ctx, app); err != nil {
		return err
	}
	switch {
	case r.inv.JSON:
		return errors.Join(r.printJSON(ctx, app), r.checkSizes(app.report))
	case r.follow && !client.Ended(app.report):
		return r.followAll(ctx, app)
	}
	// One lost node should not hide the logs on the others.
	for _, log := range r.wanted(app.report) {
		err = errors.Join(err, r.copy(ctx, app, log))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	if err == nil && r.source == "" && r.failed {
		r.inv.Console.Note("No container of %s has failed with any output; `bobbin app why` may say more.", app.report.Id)
	} else if err == nil && r.source == "" {
		r.inv.Console.Note("There is no output from %s.", app.report.Id)
	}
	return errors.Join(err, r.checkSizes(app.report))
}

// checkSizes returns an error for each log that was to be printed whole, and was cut.
func (r *logReader) checkSizes(report *pb.ApplicationReport) (err error) {
	containers := map[string]*pb.ContainerStatus{}
	for _, c := range report.Containers {
		containers[c.Id] = c
	}
	for _, log := range r.wanted(report) {
		if size, ok := r.sizes[log]; ok {
			err = errors.Join(err, appstatus.CheckLog(containers[log.Container], log.Stream, size))
		}
	}
	return err
}

const (
	maxJSONLogs = 64 * resource.MiB
	// maxLines is how far back --lines looks.
	maxLines = 4 * resource.MiB
)

// copyPart copies as much of a log as the flags ask for.
func (r *logReader) copyPart(ctx context.Context, app application, log client.Log, w io.Writer) (err error) {
	if r.lines > 0 {
		if log.Offset, err = r.startOfLines(ctx, app, log); err != nil {
			return err
		}
	}
	var size int64
	err = app.logs.CopyLog(ctx, writerFunc(func(p []byte) (int, error) {
		size += int64(len(p))
		return w.Write(p)
	}), log)
	if err == nil && log.Offset == 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sizes[log] = size
	}
	return err
}

// startOfLines returns the offset, from the log's end, at which the last --lines begin.
func (r *logReader) startOfLines(ctx context.Context, app application, log client.Log) (int64, error) {
	var end bytes.Buffer
	log.Offset, log.Follow = -int64(maxLines), false
	if err := app.logs.CopyLog(ctx, &end, log); err != nil {
		return 0, err
	}
	before := bytes.TrimSuffix(end.Bytes(), []byte("\n"))
	cut := len(before)
	for n := 0; n < r.lines && cut >= 0; n++ {
		cut = bytes.LastIndexByte(before[:cut], '\n')
	}
	return int64(cut + 1 - end.Len()), nil
}

func (r *logReader) printJSON(ctx context.Context, app application) error {
	documents, room := []any{}, maxJSONLogs
	for _, log := range r.wanted(app.report) {
		var text strings.Builder
		err := r.copyPart(ctx, app, log, writerFunc(func(p []byte) (int, error) {
			room -= resource.Bytes(len(p))
			if room < 0 {
				return 0, fmt.Errorf("the logs are larger than %v, the limit of --json: leave it out, or use --tail", maxJSONLogs)
			}
			return text.Write(p)
		}))
		if err != nil {
			return err
		}
		documents = append(documents, map[string]string{
			"container": log.Container, "stream": render.Lower(log.Stream), "text": text.String(),
		})
	}
	return r.inv.PrintJSON(documents)
}

// lookEvery is how often followAll looks for new containers. A watch would not do:
// it leaves them out.
const lookEvery = 500 * time.Millisecond

func (r *logReader) followAll(ctx context.Context, app application) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	var readers errgroup.Group
	defer readers.Wait() //nolint:errcheck // This wait follows another error.
	defer cancel()
	begun := map[client.Log]bool{}
	for report := app.report; ; {
		for _, log := range r.wanted(report) {
			if !begun[log] {
				begun[log] = true
				readers.Go(func() error { return r.copy(ctx, app, log) })
			}
		}
		if client.Ended(report) || r.hasChosenEnded(report) {
			err := readers.Wait()
			return cmp.Or(context.Cause(ctx), errors.Join(err, r.checkSizes(report)))
		}
		select {
		case <-ctx.Done():
		case <-time.After(lookEvery):
		}
		if report, err = app.cluster.Report(ctx, report.Id); err != nil {
			return err
		}
		if err := r.findFailedTasks(ctx, app); err != nil {
			return err
		}
	}
}

// hasChosenEnded reports whether one container was asked for, and has ended.
func (r *logReader) hasChosenEnded(report *pb.ApplicationReport) bool {
	lives := func(c *pb.ContainerStatus) bool {
		return c.Id == r.container && c.State != pb.ContainerState_CONTAINER_STATE_ENDED
	}
	return r.container != "" && !slices.ContainsFunc(report.Containers, lives)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (r *logReader) copy(ctx context.Context, app application, log client.Log) error {
	source := log.Container + " " + render.Lower(log.Stream)
	err := r.copyPart(ctx, app, log, writerFunc(func(p []byte) (int, error) { return len(p), r.print(source, p) }))
	if err != nil {
		return fmt.Errorf("read %s: %w", source, err)
	}
	return nil
}

func (r *logReader) print(source string, p []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	text := string(p)
	if f, ok := r.inv.Stdout.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		text = render.Safe(strings.ReplaceAll(text, "\r\n", "\n"))
	}
	if single := r.container != "" && r.stdout != r.stderr; source != r.source && !single {
		text = "==> " + source + " <==\n" + text
		if r.open {
			text = "\n" + text
		}
	}
	r.source, r.open = source, !bytes.HasSuffix(p, []byte("\n"))
	_, err := io.WriteString(r.inv.Stdout, text)
	return err
}
