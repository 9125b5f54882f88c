package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
)

func container(app, number int64) ids.Container {
	return ids.Container{Application: ids.Application{Cluster: 1, Number: app}, Attempt: 1, Number: number}
}

func logs(id ids.Container, stdout, stderr string) Logs {
	return Logs{
		Container: id, Stdout: int64(len(stdout)), Stderr: int64(len(stderr)),
		Body: strings.NewReader(stdout + stderr),
	}
}

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func testObjects(t *testing.T) objects.Store { return objects.Folder{Path: t.TempDir()} }

func TestLogsArePaged(t *testing.T) {
	a, id, ctx := New(testObjects(t), Limits{1 << 20, 1 << 20}), container(1, 1), t.Context()
	cut := logs(id, "output", "errors")
	cut.Stderr++
	if err := a.PutLogs(ctx, cut); err == nil || a.Size() != 0 {
		t.Fatalf("an upload that was cut short gives %v, and takes %v", err, a.Size())
	}
	want(t, a.PutLogs(ctx, logs(id, "output", "errors")), nil)
	want(t, a.PutLogs(ctx, logs(id, "second", "thoughts")), nil)
	for at, want := range map[*pb.LogRange]string{
		{}:                      `"output" 6 true`,
		{Offset: 1, Limit: 2}:   `"ut" 3 false`,
		{Offset: math.MinInt64}: `"output" 6 true`,
		{Offset: 100}:           `"" 100 true`,
		{Offset: -3, Stream: pb.LogStream_LOG_STREAM_STDERR}: `"ors" 6 true`,
	} {
		page, err := a.ReadLog(ctx, id, at)
		if got := fmt.Sprintf("%q %d %v", page.GetData(), page.GetNextOffset(), page.GetComplete()); got != want || err != nil {
			t.Errorf("%v: got %s (%v), want %s", at, got, err, want)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	store, id := testObjects(t), container(1, 1)
	want(t, store.Put(t.Context(), logName(id), strings.NewReader("\x00\x00\x00\x02"+strings.Repeat("\x00", 16))), nil)
	_, err := New(store, Limits{}).ReadLog(t.Context(), id, &pb.LogRange{})
	if !strings.Contains(fmt.Sprint(err), "newer version") {
		t.Errorf("got %v", err)
	}
}

func TestBoundsHoldAcrossRestarts(t *testing.T) {
	const each = 10_000 // what one container's logs count for
	store, limits, ctx := testObjects(t), Limits{Total: 10 * each, LogsPerApplication: 4 * each}, t.Context()
	a := New(store, limits)
	put := func(app, number int64, routine bool) error {
		l := logs(container(app, number), strings.Repeat("x", int(each-charge(logHeaderSize))), "")
		l.Routine = routine
		return a.PutLogs(ctx, l)
	}
	for number := range int64(3) {
		want(t, put(1, number, true), nil)
	}
	a = New(store, limits)
	want(t, put(1, 3, true), ErrOverLimit)
	want(t, put(1, 3, false), nil)
	want(t, put(1, 4, false), ErrOverLimit)
	for app := range int64(6) {
		want(t, put(2+app, 1, true), nil)
	}
	want(t, put(8, 1, false), ErrFull)

	sweep := func(forgotten int64) {
		want(t, a.Sweep(ctx, func(apps []ids.Application) (all []App, _ error) {
			for _, id := range apps {
				switch id.Number {
				case 1:
					all = append(all, App{State: Live})
				case forgotten:
					all = append(all, App{State: Forgotten})
				default:
					all = append(all, App{State: Ended})
				}
			}
			return all, nil
		}), nil)
	}
	sweep(0)
	sweep(6)
	for app, err := range map[int64]error{1: nil, 2: fs.ErrNotExist, 3: nil, 6: fs.ErrNotExist, 7: nil} {
		_, got := a.ReadLog(ctx, container(app, 1), &pb.LogRange{})
		want(t, got, err)
	}
	want(t, put(8, 1, false), nil)
}

func TestTheHeaviestUserLosesHistoryFirst(t *testing.T) {
	const each = 10_000
	for _, state := range []AppState{Ended, Live} {
		a, ctx := New(testObjects(t), Limits{Total: 10 * each, LogsPerApplication: each}), t.Context()
		for app := range int64(10) {
			want(t, a.PutLogs(ctx, logs(container(app, 1), strings.Repeat("x", int(each-charge(logHeaderSize))), "")), nil)
		}
		// The oldest application is bo's, and all the others are ana's.
		described := append([]App{{Ended, "bo"}}, slices.Repeat([]App{{state, "ana"}}, 9)...)
		want(t, a.Sweep(ctx, func([]ids.Application) ([]App, error) { return described, nil }), nil)
		for app, err := range []error{nil, fs.ErrNotExist, nil} {
			_, got := a.ReadLog(ctx, container(int64(app), 1), &pb.LogRange{})
			want(t, got, err)
		}
		if a.Size() != 9*each {
			t.Errorf("the archive counts %d bytes", a.Size())
		}
	}
}

// However damaged an object is, a read gives an error or bytes from after its header.
func FuzzReadLog(f *testing.F) {
	f.Add(int64(6), int64(6), []byte("outputerrors"), true, int64(-3), int64(2))
	f.Add(int64(math.MaxInt64), int64(6), []byte("outputerrors"), true, int64(0), int64(0))
	f.Add(int64(math.MaxInt64), int64(math.MaxInt64), []byte("outputerrors"), true, int64(-12), int64(4))
	f.Fuzz(func(t *testing.T, stdout, stderr int64, body []byte, readStderr bool, offset, limit int64) {
		store, id := testObjects(t), container(1, 1)
		head, err := binary.Append(nil, binary.BigEndian, logHeader{logFormat, stdout, stderr})
		want(t, err, nil)
		want(t, store.Put(t.Context(), logName(id), bytes.NewReader(append(head, body...))), nil)
		at := &pb.LogRange{Offset: offset, Limit: limit}
		if readStderr {
			at.Stream = pb.LogStream_LOG_STREAM_STDERR
		}
		page, err := New(store, Limits{}).ReadLog(t.Context(), id, at)
		if err == nil && !bytes.Contains(body, page.Data) {
			t.Errorf("read %q from %q", page.Data, body)
		}
	})
}
