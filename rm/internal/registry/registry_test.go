package registry

import (
	"fmt"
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
