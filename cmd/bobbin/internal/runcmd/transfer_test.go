package runcmd

import (
	"testing"

	"github.com/bobbin-run/bobbin/mapreduce"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestWhatTravels(t *testing.T) {
	me := &pb.WhoamiResponse{
		User:   &pb.User{Data: &pb.DataAccess{Read: []string{"/books"}, Write: []string{"/ana"}}},
		Queues: []*pb.QueueAccess{{Name: "root.default"}, {Name: "root.etl", Data: &pb.DataAccess{Write: []string{"/etl"}}}},
	}
	for _, c := range []struct {
		flags                transferFlags
		queue, input, output string
		up, down             bool
	}{
		{input: "/books/a", output: "/ana/out"},
		{input: "/books-2", output: "/ana/out", up: true, down: true},
		{input: "/ana/in", output: "/books/out", down: true},
		{output: "/ana/out", down: true},
		{queue: "etl", input: "/etl/in", output: "/etl/out"},
		{input: "/etl/in", output: "/etl/out", up: true, down: true},
		{flags: transferFlags{upload: true}, input: "/books/a", output: "/ana/out", up: true, down: true},
		{flags: transferFlags{remote: true}, input: "/other", output: "/other/out"},
		{flags: transferFlags{remote: true, upload: true}, input: "/other", output: "/ana/out", up: true},
		{flags: transferFlags{remote: true, download: true}, input: "/books", output: "/other", down: true},
	} {
		var inputs []mapreduce.Input
		if c.input != "" {
			inputs = append(inputs, mapreduce.Input{Path: c.input})
		}
		if up, down := c.flags.choose(inputs, c.output, dataGrants(me, c.queue)); up != c.up || down != c.down {
			t.Errorf("%+v: got up %v, down %v", c, up, down)
		}
	}
}
