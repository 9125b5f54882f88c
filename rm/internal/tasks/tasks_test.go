package tasks

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func report(task int, outcome pb.TaskOutcome, start, length int) *pb.TaskAttempt {
	return &pb.TaskAttempt{
		Stage: "map", Task: int64(task), Attempt: 1, MasterAttempt: 1, Outcome: outcome,
		Phases:  &pb.TaskPhases{RunSeconds: float64(length)},
		Started: &timestamppb.Timestamp{Seconds: int64(1 + start)},
		Ended:   &timestamppb.Timestamp{Seconds: int64(1 + start + length)},
	}
}

func TestSkewIsOverTheAttemptsThatSucceeded(t *testing.T) {
	var table Table
	for task, length := range []int{2, 20, 1, 2, 3} {
		table.Add(report(task, running, 0, 0), math.MaxInt64)
		table.Add(report(task, succeeded, 0, length), math.MaxInt64)
		table.Add(report(task, running, 0, 0), math.MaxInt64) // a call that was repeated
	}
	table.Add(report(5, failed, 0, 100), math.MaxInt64)
	s := table.Summarize("", time.Time{}).Stages[0]
	got := fmt.Sprint(s.Running, s.Succeeded, s.Failed, s.Seconds.Median, s.Skew, s.Slowest.Task, s.Phases.RunSeconds)
	if want := "0 5 1 2 10 1 128"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANewMasterEndsTheAttemptsOfTheLast(t *testing.T) {
	var table Table
	table.Add(report(0, running, 0, 0), math.MaxInt64)
	again := report(0, running, 5, 0)
	again.MasterAttempt = 2
	table.Add(again, math.MaxInt64)
	if s := table.Summarize("", time.Time{}).Stages[0]; s.Killed != 1 || s.Running != 1 {
		t.Errorf("got %v", s)
	}
}

func TestAFullTableStillTakesFailures(t *testing.T) {
	const limit = 100_000
	var table Table
	for task := range 2000 {
		table.Add(report(task, succeeded, 0, 1), limit)
	}
	table.Add(report(2000, failed, 0, 1), limit)
	all := table.List(&pb.ListTasksRequest{}, 0, time.Time{})
	failures := table.List(&pb.ListTasksRequest{Outcome: failed}, 0, time.Time{})
	if table.Size() > limit || int64(all.Total)+all.Omitted != 2001 || failures.Total != 1 {
		t.Errorf("it takes %d bytes: %v", table.Size(), all)
	}
}

func TestATimelineIsBoundedAndLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count, nodes := rapid.SampledFrom([]int{1, 30, maxBars + 1}).Draw(t, "count"), rapid.IntRange(1, maxRows).Draw(t, "nodes")
		span, length := rapid.IntRange(1, 10_000).Draw(t, "span"), rapid.IntRange(0, 100).Draw(t, "length")
		var table Table
		for task := range count {
			a := report(task, succeeded, task*7919%span, length)
			a.Node = fmt.Sprint(task % nodes)
			if task == count/2 {
				a.Outcome = failed
			}
			table.Add(a, math.MaxInt64)
		}
		line := table.Summarize("", time.Time{}).Timeline
		bars, attempts, failures := 0, 0, 0
		for _, row := range line.Rows {
			for _, bar := range row.Bars {
				bars, attempts = bars+1, attempts+int(bar.Attempts)
				if bar.Outcome == failed {
					failures++
				}
				if bar.StartSeconds < 0 || bar.EndSeconds < bar.StartSeconds || bar.EndSeconds > line.Seconds {
					t.Fatalf("%v is not within %v seconds", bar, line.Seconds)
				}
			}
		}
		if len(line.Rows) > maxRows || bars > maxBars || attempts != count || failures != 1 {
			t.Fatalf("%d rows and %d bars show %d attempts and %d failures", len(line.Rows), bars, attempts, failures)
		}
	})
}

func TestStoredTables(t *testing.T) {
	table, a := Table{omitted: 3}, report(7, failed, 4, 2)
	a.Node, a.ContainerId, a.Input, a.Diagnostics = "n", "c", "i", "d"
	a.InputBytes, a.InputRecords, a.OutputRecords = 1, 2, 3
	table.Add(a, math.MaxInt64)
	var stored bytes.Buffer
	if err := table.Encode(&stored); err != nil {
		t.Fatal(err)
	}
	if _, err := Decode(bytes.NewReader(stored.Bytes()[:stored.Len()-1])); err == nil {
		t.Error("a table that was cut short is taken for whole")
	}
	read, err := Decode(&stored)
	if err != nil {
		t.Fatal(err)
	}
	want := &pb.ListTasksResponse{Attempts: []*pb.TaskAttempt{a}, Total: 1, Omitted: 3}
	if got := read.List(&pb.ListTasksRequest{}, 10, time.Time{}); !proto.Equal(got, want) {
		t.Errorf("got %v", got)
	}

	newer := gzip.NewWriter(&stored)
	_ = binary.Write(newer, binary.BigEndian, header{Format: format + 1})
	newer.Close()
	if _, err := Decode(&stored); !strings.Contains(fmt.Sprint(err), "newer version") {
		t.Errorf("a newer format gives %v", err)
	}
}

// Whatever is decoded can be listed, summarized and stored again. The input is compressed here, since
// gzip's checksum would otherwise stop nearly all of it.
func FuzzDecode(f *testing.F) {
	seed := bytes.NewBufferString("\x00\x00\x00\x01" + strings.Repeat("\x00", 8))
	for task, outcome := range []pb.TaskOutcome{running, succeeded, succeeded, failed} {
		if _, err := protodelim.MarshalTo(seed, report(task, outcome, task, 2)); err != nil {
			f.Fatal(err)
		}
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		var stored bytes.Buffer
		packed, _ := gzip.NewWriterLevel(&stored, gzip.NoCompression)
		if _, err := packed.Write(data); errors.Join(err, packed.Close()) != nil {
			t.Fatal("cannot compress")
		}
		table, err := Decode(&stored)
		if err != nil {
			return
		}
		now := time.Unix(1_800_000_000, 0)
		all := table.List(&pb.ListTasksRequest{}, math.MaxInt, now)
		var counted int64
		for _, stage := range table.Summarize("", now).Stages {
			counted += stage.Running + stage.Succeeded + stage.Failed + stage.Killed
		}
		if counted != int64(all.Total) {
			t.Errorf("the summary counts %d attempts of %d", counted, all.Total)
		}
		stored.Reset()
		if err := table.Encode(&stored); err != nil {
			t.Fatal(err)
		}
		again, err := Decode(&stored)
		if err != nil {
			t.Fatal(err)
		}
		if got := again.List(&pb.ListTasksRequest{}, math.MaxInt, now); !proto.Equal(got, all) {
			t.Errorf("stored %v\nread %v", all, got)
		}
	})
}
