package registry

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// slowDisk is an empty store that takes its time over a commit.
type slowDisk struct {
	state.Store
	commits atomic.Int64
}

func (*slowDisk) Scan(string, func(string, []byte) error) error { return nil }

func (d *slowDisk) Commit(...state.Write) error {
	time.Sleep(3 * time.Millisecond)
	d.commits.Add(1)
	return nil
}

func TestAdministratorsDoNotQueueBehindUploads(t *testing.T) {
	const uploads = 500
	disk := &slowDisk{}
	r, err := Open(disk)
	if err != nil {
		t.Fatal(err)
	}
	var started, flood sync.WaitGroup
	defer flood.Wait()
	started.Add(uploads)
	for i := range uploads {
		flood.Go(func() {
			started.Done()
			if err := r.AddUpload("flooder", fmt.Sprint(i), 1, time.Now()); err != nil {
				t.Error(err)
			}
		})
	}
	started.Wait()
	before := disk.commits.Load()
	if _, err := r.AddUser(&pb.AddUserRequest{Name: "ana"}, time.Now()); err != nil {
		t.Fatal(err)
	}
	if ahead := disk.commits.Load() - before; ahead > uploads/2 {
		t.Errorf("an administrator's change waited for %d uploads", ahead)
	}
}
