package ui

import (
	"fmt"
	"html/template"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const blank = "–"

// formats are the functions of the templates. Those that take a number take any kind.
func formats() template.FuncMap {
	return template.FuncMap{
		"asset":   func(name string) string { return "/ui/static/" + name + "?v=" + assetVersion() },
		"list":    func(items ...any) []any { return items },
		"number":  func(n any) string { return human.Grouped(int64(float(n))) },
		"count":   func(n any, noun string) string { return human.Count(int(float(n)), noun) },
		"bytes":   func(n any) string { return byteSize(float(n)) },
		"seconds": func(n any) string { return seconds(float(n)) },
		"percent": func(part, whole any) string { return percent(float(part), float(whole)) },
		"width":   func(part, whole any) string { return position(float(part), float(whole)) },
		"elapsed": func(start, end *timestamppb.Timestamp) string {
			if start == nil {
				return blank
			}
			return seconds(human.Elapsed(start, end).Seconds())
		},
		"ago":            ago,
		"hours":          hours,
		"hasResult":      hasResult,
		"reference":      reference,
		"label":          label,
		"size":           size,
		"word":           word,
		"outcome":        outcome,
		"ended":          ended,
		"containerState": containerState,
		"health":         health,
		"short":          shortID,
		"memory":         func() measure { return memory },
		"cpu":            func() measure { return cpu },
		"phases":         phaseSegments,
	}
}

func float(n any) float64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[float64]()).Float() }

// digits keeps about three significant digits.
func digits(n float64) string {
	scale := 1.0
	for limit := 100.0; scale < 100 && n < limit; limit /= 10 {
		scale *= 10
	}
	return strconv.FormatFloat(math.Round(n*scale)/scale, 'f', -1, 64)
}

func hours(n float64) string {
	if n > 0 && n < 0.01 {
		return strconv.FormatFloat(n, 'f', 4, 64)
	}
	return digits(n)
}

func byteSize(n float64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	for ; n >= 1024 && len(units) > 1; units = units[1:] {
		n /= 1024
	}
	return digits(n) + " " + units[0]
}

func cores(millicores float64) string {
	text := digits(millicores / float64(resource.Core))
	if text == "1" {
		return "1 core"
	}
	return text + " cores"
}

func seconds(s float64) string {
	whole := int64(math.Round(s))
	two := func(large int64, unit string, small int64, subunit string) string {
		return strings.TrimSuffix(fmt.Sprintf("%d %s %d %s", large, unit, small, subunit), " 0 "+subunit)
	}
	switch {
	case s > 0 && s < 1:
		return digits(s*1000) + " ms"
	case whole < 60:
		return digits(math.Round(s*10)/10) + " s"
	case whole < 3600:
		return two(whole/60, "min", whole%60, "s")
	case whole < 86400:
		return two(whole/3600, "h", whole/60%60, "min")
	}
	return two(whole/86400, "d", whole/3600%24, "h")
}

func ago(t *timestamppb.Timestamp) string {
	switch since := time.Since(t.AsTime()); {
	case since < 5*time.Second:
		return "just now"
	case since < time.Minute:
		return seconds(since.Truncate(time.Second).Seconds()) + " ago"
	case since < 24*time.Hour:
		return seconds(since.Truncate(time.Minute).Seconds()) + " ago"
	}
	return t.AsTime().Format(time.DateOnly)
}

// fraction is part over whole, held between 0 and 1 whatever a master has reported.
func fraction(part, whole float64) float64 {
	if !(whole > 0 && part > 0) { // written so, it also catches NaN
		return 0
	}
	return min(1, part/whole)
}

// percent formats a fraction as text to read, and position as a coordinate in SVG.
func percent(part, whole float64) string  { return fmt.Sprintf("%.0f%%", 100*fraction(part, whole)) }
func position(part, whole float64) string { return fmt.Sprintf("%.2f%%", 100*fraction(part, whole)) }

func size(a amount) string {
	if a.GetMemoryBytes() == 0 && a.GetMillicores() == 0 {
		return blank
	}
	return memory.Text(a) + " · " + cpu.Text(a)
}

// word writes an enum's value without its type: EXIT_REASON_NODE_LOST is "node lost".
func word(value fmt.Stringer) string {
	parts := strings.Split(strings.ToLower(value.String()), "_")
	return strings.Join(parts[min(2, len(parts)-1):], " ")
}

func ended(app *pb.ApplicationReport) bool {
	return app.State >= pb.ApplicationState_APPLICATION_STATE_FINISHED
}

// outcome is an application's state in one word. YARN's FINISHED says only that its master gave a verdict.
func outcome(app *pb.ApplicationReport) string {
	switch {
	case app.State < pb.ApplicationState_APPLICATION_STATE_RUNNING || app.HeldBack:
		return "waiting"
	case app.State == pb.ApplicationState_APPLICATION_STATE_FINISHED && app.FinalStatus != 0:
		return word(app.FinalStatus)
	}
	return word(app.State)
}

// containerState is a container's state or, once it has ended, the reason.
func containerState(c *pb.ContainerStatus) string {
	if c.Reason != 0 {
		return word(c.Reason)
	}
	return word(c.State)
}

// health is a node's state, in a word that does not suggest that it is busy.
func health(node *pb.NodeReport) string {
	if node.State == pb.NodeState_NODE_STATE_RUNNING {
		return "healthy"
	}
	return word(node.State)
}

// shortID leaves out what an id shares with the ids around it on a page.
func shortID(id string) string {
	if app, err := ids.ParseApplication(id); err == nil {
		return fmt.Sprintf("%04d", app.Number)
	}
	if container, err := ids.ParseContainer(id); err == nil {
		return fmt.Sprintf("e%d_%02d_%06d", container.Epoch, container.Attempt, container.Number)
	}
	return id
}

// sentence turns an error, whose text is written for the middle of a line, into a sentence.
func sentence(err error) string {
	text := strings.TrimSuffix(rpc.Message(err), ".") + "."
	// Capitalise only these words, since any other may be a user's or a queue's name.
	ordinary := []string{"a", "the", "there", "this", "it", "choose", "name", "upload", "node", "no"}
	if first, _, _ := strings.Cut(text, " "); slices.Contains(ordinary, first) {
		return capitalised(text)
	}
	return text
}

func capitalised(text string) string {
	r, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(r)) + text[size:]
}
