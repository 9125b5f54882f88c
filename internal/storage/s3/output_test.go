package s3_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

var (
	oldOutput = storagetest.Marked(map[string]string{"part-00000": "old", "part-00009": "old"})
	twoParts  = map[string]string{"part-00000": "mine", "part-00001": "mine"}
	denied    = fault(http.StatusForbidden, "AccessDenied")
)

// emptyBucket returns a mock in which no upload may be pending when the test ends.
func emptyBucket(t *testing.T) storagetest.Wire {
	mock := &s3test.Server{}
	t.Cleanup(func() {
		if n := mock.Pending(); n != 0 {
			t.Errorf("%d uploads are left pending", n)
		}
	})
	return storagetest.Direct(mock)
}

// atSecondPart sends the request that completes part-00001 another way.
func atSecondPart(sound, other storagetest.Wire) storagetest.Wire {
	return func(r *http.Request) (*http.Response, error) {
		if completes(r) && strings.HasSuffix(r.URL.Path, "part-00001") {
			return other(r)
		}
		return sound(r)
	}
}

// unsigned is storeOn without the cost of signatures.
func unsigned(ctx context.Context, wire storagetest.Wire) storagetest.Store {
	endpoint := server(wire)
	endpoint.Key = s3.Key{}
	files := s3.New(ctx, endpoint)
	return storagetest.Store{FS: files, Publisher: files.Publisher(), Root: "s3://bucket/root"}
}

func TestACommitThatIsInterruptedAtAnyStep(t *testing.T) {
	storagetest.Interrupt(t, func(t *testing.T) storagetest.Rig {
		sound := emptyBucket(t)
		gated := func(ctx context.Context, gate storagetest.Gate) storage.Publisher {
			return unsigned(ctx, gate.Wire(sound, fault(http.StatusServiceUnavailable, "SlowDown"), denied)).Publisher
		}
		return storagetest.Rig{Store: unsigned(t.Context(), sound), Gated: gated, Unmarked: true}
	})
}

func TestAFailedCommitTakesBackOnlyItsOwn(t *testing.T) {
	sound, theirs := emptyBucket(t), map[string]string{"part-00001": "theirs"}
	plain := storeOn(t.Context(), sound)
	s := storeOn(t.Context(), atSecondPart(sound, func(r *http.Request) (*http.Response, error) {
		storagetest.Put(t, plain.FS, plain.Out(), theirs)
		return sound(r)
	}))
	job := s.Job("master", false).Start(t, twoParts)
	_, err := job.Create("a worker that died", "part-00002")
	must(t, err)
	storagetest.Fails(t, job.Finish(t), "already exists")
	s.ExpectOnly(t, theirs)
}

func TestAnOverwriteDoesNotBeginWithoutAllItsUploads(t *testing.T) {
	sound := emptyBucket(t)
	s := storeOn(t.Context(), sound)
	storagetest.Put(t, s.FS, s.Out(), oldOutput)
	job := s.Job("master", true).Start(t, twoParts)
	lifecycleRule, err := http.NewRequest(http.MethodDelete, "http://mock.invalid/bucket/root/out/part-00001?uploadId=2", nil)
	must(t, err)
	response, err := sound(lifecycleRule)
	must(t, errors.Join(err, response.Body.Close()))
	storagetest.Fails(t, job.Finish(t), `"part-00001" was removed`)
	s.ExpectOnly(t, oldOutput)
}

func TestAnUnfinishedOverwriteExcusesOnlyItsOwnFiles(t *testing.T) {
	sound := emptyBucket(t)
	s := storeOn(t.Context(), sound)
	storagetest.Put(t, s.FS, s.Out(), oldOutput)
	failing := storeOn(t.Context(), atSecondPart(sound, denied)).Job("failing", true).Start(t, twoParts)
	storagetest.Fails(t, failing.Finish(t), "run again with --overwrite")

	storagetest.Put(t, s.FS, s.Out(), map[string]string{"thesis.txt": "years of work"})
	refused := s.Job("refused", true)
	_, err := refused.Begin()
	storagetest.Fails(t, err, "has no _SUCCESS")
	must(t, errors.Join(refused.Clean(), s.FS.RemoveAll(s.Out()+"/thesis.txt")))

	must(t, s.Job("rerun", true).Start(t, twoParts).Finish(t))
	s.ExpectOnly(t, storagetest.Marked(twoParts))
}

func TestARerunWaitsOutTheLockOfAJobThatNobodyKnows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sound := emptyBucket(t)
		s := storeOn(t.Context(), sound)
		away := storeOn(t.Context(), atSecondPart(sound, fault(http.StatusServiceUnavailable, "SlowDown")))
		dead := away.Job("dead", false).Start(t, twoParts)
		storagetest.Fails(t, dead.Commit(dead.Parts), "SlowDown")

		rerun := s.Job("rerun", false)
		if _, err := rerun.Begin(); !errors.Is(err, storage.ErrBusy) {
			t.Errorf("during another's commit, got %v", err)
		}
		time.Sleep(5 * time.Minute)
		must(t, rerun.Start(t, twoParts).Finish(t))
		s.ExpectOnly(t, storagetest.Marked(twoParts))
	})
}

func TestACommitOfFormat1IsFinished(t *testing.T) {
	s := storeOn(t.Context(), emptyBucket(t))
	storagetest.Put(t, s.FS, s.Out(), map[string]string{"part-00000": "old", "part-00009": "old"})
	job := s.Job("first", true)
	job.Target.Staging = s.Root + "/.staging"
	job = s.Successor(job, "second")
	for name, text := range twoParts {
		job.Stage(t, "a", name, text)
		var record map[string]any
		_, err := storage.ReadJSON(s.FS, job.Target.StagedPath("a", name), &record)
		must(t, err)
		delete(record, "Size")
		data, err := json.Marshal(record)
		must(t, errors.Join(err, storage.WriteFile(s.FS, job.Target.StagedPath("a", name), data)))
	}
	job.Stage(t, "loser", "part-00000", "a speculative copy")
	storagetest.Put(t, s.FS, job.Target.Staging, map[string]string{
		"container_1798185600000_0001_01_000001": "",
		"committing":                             `{"Format":1,"Attempts":{"a":true},"Files":2}`,
	})

	if committing, err := job.Begin(); !committing || err != nil {
		t.Fatalf("Begin = %v, %v", committing, err)
	}
	must(t, job.Finish(t))
	s.ExpectOnly(t, storagetest.Marked(twoParts))
}

func TestANewerManifestIsRefused(t *testing.T) {
	s := storeOn(t.Context(), emptyBucket(t))
	job := s.Successor(s.Job("first", false), "second")
	storagetest.Put(t, s.FS, job.Target.Staging, map[string]string{"manifest": `{"Format": 3}`})
	_, err := job.Begin()
	storagetest.Fails(t, err, "format 3")
}

func TestFoldersWithoutObjectsAreNoOutput(t *testing.T) {
	s := storeOn(t.Context(), emptyBucket(t))
	storagetest.Put(t, s.FS, s.Out(), map[string]string{"emptied/": ""})
	must(t, s.Job("rerun", false).Start(t, twoParts).Finish(t))
	s.ExpectOnly(t, storagetest.Marked(twoParts))
}
