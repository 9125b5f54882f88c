package main

import (
	_ "embed"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

//go:embed events.jsonl
var events string

func TestSessions(t *testing.T) {
	written, err := mrtest.Run(sessions, mrtest.Case{Input: mrtest.Text(events)})
	if err != nil {
		t.Fatal(err)
	}
	if len(written.Files) != 2 || written.Files["day=2026-03-01/part-00000.parquet"] == "" {
		t.Errorf("got %d files, want one for each of two days", len(written.Files))
	}
	asJSON := func(job *mr.Job) { mr.WriteJSONLines(mr.ReadParquet[session](job.Input()), job.Output()) }
	got, err := mrtest.Run(asJSON, mrtest.Case{Input: written.Files})
	want := `{"User":"ana","Day":"2026-03-01","Start":"2026-03-01T23:50:00Z","End":"2026-03-02T00:20:00Z",` +
		`"Campaign":"spring","Pages":["/","/pay"],"Products":{"pot":1,"tea":2},"Spent":28.99}
{"User":"ana","Day":"2026-03-02","Start":"2026-03-02T00:50:01Z","End":"2026-03-02T00:50:01Z",` +
		`"Campaign":null,"Pages":["/orders"],"Products":{},"Spent":0.00}
{"User":"bo","Day":"2026-03-02","Start":"2026-03-02T09:15:00Z","End":"2026-03-02T09:15:00Z",` +
		`"Campaign":null,"Pages":["/tea"],"Products":{},"Spent":0.00}
`
	if got.Output != want {
		t.Errorf("got %v and\n%swant\n%s", err, got.Output, want)
	}
}
