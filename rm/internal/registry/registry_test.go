package registry

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// slowDisk is an empty store whose commits each take a second of the fake clock.
type slowDisk struct {
	state.Store
	commits atomic.Int64
}

func (*slowDisk) Scan(string, func(string, []byte) error) error { return nil }

func (d *slowDisk) Commit(...state.Write) error {
	time.Sleep(time.Second)
	d.commits.Add(1)
	return nil
}

func TestAdministratorsDoNotQueueBehindUploads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &slowDisk{}
		r, err := Open(disk)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := r.AddUser(&pb.AddUserRequest{Name: "flooder"}, "", time.Now()); err != nil {
			t.Fatal(err)
		}
		disk.commits.Store(0)
		var flood sync.WaitGroup
		defer flood.Wait()
		for i := range 500 {
			flood.Go(func() {
				if err := r.AddUpload("flooder", fmt.Sprint(i), 1, time.Now()); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		if _, err := r.AddUser(&pb.AddUserRequest{Name: "ana"}, "", time.Now()); err != nil {
			t.Fatal(err)
		}
		if ahead := disk.commits.Load() - 1; ahead != 1 {
			t.Errorf("an administrator's change waited for %d uploads, want only the one in progress", ahead)
		}
	})
}

func TestACallThatOutlastsItsUserLeavesNothingForTheNext(t *testing.T) {
	r, err := Open(&slowDisk{})
	if err != nil {
		t.Fatal(err)
	}
	for what, err := range map[string]error{
		"upload":             r.AddUpload("gone", "digest", 1, time.Now()),
		"secret":             r.SetSecret("gone", "db", []byte("sealed"), time.Now()),
		"storage credential": r.SetCredential("gone", "lake", []byte("sealed")),
	} {
		if !strings.Contains(fmt.Sprint(err), "gone has been revoked") {
			t.Errorf("storing the %s of a removed user: got %v", what, err)
		}
	}
}
