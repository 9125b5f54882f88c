package appstatus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	redrawEvery = 100 * time.Millisecond
	// Away from a terminal, a stage that is under way gets a line this often.
	lineEvery = 5 * time.Second
	// An application that runs no task for explainAfter is asked why, and again
	// each explainEvery.
	explainAfter = 3 * time.Second
	explainEvery = 30 * time.Second
)

// A progress shows how an application is getting on.
type progress struct {
	console *render.Console
	quiet   bool // show only why the application waits

	mu     sync.Mutex
	report *pb.ApplicationReport
	idle   time.Time // since when no task has run; zero while one does
	logged map[int]loggedStage
}

// loggedStage is the last plain line about a stage.
type loggedStage struct {
	line string
	at   time.Time
}

// Watch shows an application's progress until it has ended, and returns its report.
func Watch(ctx context.Context, console *render.Console, c *client.Client, id string, quiet bool) (*pb.ApplicationReport, error) {
	p := &progress{console: console, quiet: quiet, logged: map[int]loggedStage{}}
	showing, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { p.explain(showing, c, id) })
	if p.hasBars() {
		helpers.Go(func() { p.animate(showing) })
	}
	report, err := c.Watch(ctx, id, p.update)
	stop()
	helpers.Wait()
	if p.hasBars() {
		p.console.Settle(p.bars())
	}
	return report, err
}

func (p *progress) hasBars() bool { return p.console.Size != nil && !p.quiet }

func (p *progress) update(report *pb.ApplicationReport) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.report != nil && report.Attempt > max(1, p.report.Attempt) {
		p.console.Note("The application's master failed; starting attempt %d.", report.Attempt)
	}
	status := report.GetProgress().GetStatus()
	if strings.HasPrefix(status, "waiting") && status != p.report.GetProgress().GetStatus() && !p.quiet && !p.hasBars() {
		p.console.Note("The master is %s", render.OneLine(status))
	}
	p.report = report
	stages := stagesOf(report)
	if slices.ContainsFunc(stages, func(s *pb.StageProgress) bool { return s.Running > 0 }) {
		p.idle = time.Time{}
	} else if p.idle.IsZero() {
		p.idle = time.Now()
	}
	if p.quiet || p.hasBars() {
		return
	}
	for i, s := range stages {
		line, last := render.OneLine(s.Name)+": "+tally(s), p.logged[i]
		begun := s.Done+s.Running+s.Failed > 0
		if begun && line != last.line && (s.Done == s.Total || time.Since(last.at) >= lineEvery) {
			p.console.Note("%s", line)
			p.logged[i] = loggedStage{line, time.Now()}
		}
	}
}

func tally(s *pb.StageProgress) string {
	text := fmt.Sprintf("%d/%d done", s.Done, s.Total)
	if s.Running > 0 {
		text += fmt.Sprintf(", %d running", s.Running)
	}
	if s.Reused > 0 {
		text += fmt.Sprintf(", %d reused", s.Reused)
	}
	if s.Failed > 0 {
		text += fmt.Sprintf(", %d failed", s.Failed)
	}
	return text
}

func (p *progress) animate(ctx context.Context) {
	ticker := time.NewTicker(redrawEvery)
	defer ticker.Stop()
	for shown := []string(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if lines := append(p.bars(), p.statusLine()); !slices.Equal(lines, shown) {
			p.console.Show(lines)
			shown = lines
		}
	}
}

func (p *progress) latest() (report *pb.ApplicationReport, idle time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.report, p.idle
}

func (p *progress) statusLine() string {
	r, _ := p.latest()
	return fmt.Sprintf("%v  %s", human.Elapsed(r.GetSubmitted(), r.GetFinished()).Truncate(time.Second),
		render.OneLine(cmp.Or(r.GetProgress().GetStatus(), render.Lower(r.GetState()))))
}

func (p *progress) bars() (lines []string) {
	report, _ := p.latest()
	stages := stagesOf(report)
	columns, _ := p.console.Size()
	nameWidth := 0
	for _, s := range stages {
		nameWidth = min(max(nameWidth, utf8.RuneCountInString(render.OneLine(s.Name))), columns/2)
	}
	const tallyWidth = 30
	width := min(max(columns-nameWidth-tallyWidth, 5), 30)
	for _, s := range stages {
		lines = append(lines, fmt.Sprintf("%-*.*s [%s] %s", nameWidth, nameWidth, render.OneLine(s.Name), bar(s, width), tally(s)))
	}
	return lines
}

// bar draws done tasks as # and running ones as >. The counts come from a
// tenant's master, and may make no sense.
func bar(s *pb.StageProgress, width int) string {
	cells := func(tasks float64) int {
		fraction := tasks / max(float64(s.Total), 1)
		return int(float64(width) * min(max(fraction, 0), 1))
	}
	done := cells(float64(s.Done))
	begun := max(done, cells(float64(s.Done)+float64(s.Running)))
	return strings.Repeat("#", done) + strings.Repeat(">", begun-done) + strings.Repeat(" ", width-begun)
}

// explain prints why the application waits, whenever it has for a while.
func (p *progress) explain(ctx context.Context, c *client.Client, id string) {
	var told []string
	for pause := explainAfter; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = time.Second
		if _, idle := p.latest(); idle.IsZero() || time.Since(idle) < explainAfter-pause {
			continue
		}
		// If the cluster is in trouble, the watch reports it.
		if reasons, err := c.Explain(ctx, id); err == nil && len(reasons) > 0 {
			if !slices.Equal(reasons, told) {
				p.console.Note("Waiting: %s", strings.Join(reasons, "\n         "))
			}
			told, pause = reasons, explainEvery
		}
	}
}
