package containers

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestOldContainersAreForgottenAndTheirTokensStaySpent(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := Config{Dir: t.TempDir(), Uploader: logs.NewUploader(logs.Store{}, nil)}
	m, err := Open(config)
	must(err)
	app := m.application(ids.Application{Cluster: 1, Number: 1})
	must(app.save())
	id := func(number int64) ids.Container {
		return ids.Container{Epoch: 1, Application: app.id, Attempt: 1, Number: number}
	}
	const undelivered, old, young, last = 1, 2, 3, maxEnded + 3
	for number := int64(1); number <= last; number++ {
		ended := time.Now()
		if number < young {
			ended = ended.Add(-2 * endedLife)
		}
		c := m.add(app, id(number), &pb.ContainerStatus{
			Id: id(number).String(), State: pb.ContainerState_CONTAINER_STATE_ENDED, Ended: timestamppb.New(ended),
		})
		if number == undelivered {
			m.report(c.status)
		}
		if number == old {
			must(c.save(c.status))
		}
	}
	must(app.forgetOld())
	for number, want := range map[int64]bool{undelivered: true, old: false, young: true, last: true} {
		if _, err := m.Find(id(number)); (err == nil) != want {
			t.Errorf("looking for container %d: %v", number, err)
		}
	}
	if _, err := os.Stat(filepath.Join(app.dir, id(old).String()+recordSuffix)); err == nil {
		t.Error("the old container's record is still there")
	}

	m.Detach()
	m, err = Open(config)
	must(err)
	defer m.Detach()
	if m.checkUnspent(auth.Token{Container: id(old)}) == nil {
		t.Error("the next agent would start the forgotten container again")
	}
	must(m.checkUnspent(auth.Token{Container: id(last + 1)}))
}
