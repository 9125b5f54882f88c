package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/queues"
)

func TestLargeSubmissionsAreBoundedForEachUser(t *testing.T) {
	c, err := New(Config{}, queues.Config{}, Stored{}, time.Unix(1, 0))
	if err != nil {
		t.Fatal(err)
	}
	large := &pb.Submission{Master: &pb.Launch{Input: make([]byte, 4<<20)}}
	submit := func(user string, n int) error {
		_, err := c.Submit(Submission{
			Submission: large, User: user, RequestID: fmt.Sprint(n),
		}, func(string) error { return nil })
		return err
	}
	for n := range 63 {
		if err := submit("ana", n); err != nil {
			t.Fatal(err)
		}
	}
	if err := submit("ana", 63); !strings.Contains(fmt.Sprint(err), "limit of 256MiB") {
		t.Errorf("past the limit: %v", err)
	}
	if err := submit("bo", 0); err != nil {
		t.Errorf("another user: %v", err)
	}
}
