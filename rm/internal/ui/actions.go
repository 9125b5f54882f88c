package ui

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func (v *visit) kill() error {
	app, err := v.report(v.path("app"))
	if err != nil {
		return err
	}
	if ended(app) {
		return v.redirect("/ui/apps/" + app.Id)
	}
	return v.confirm(confirmation{
		Question: "Kill " + cmp.Or(app.Name, app.Id) + "?", Button: "Kill application", Back: "/ui/apps/" + app.Id, Danger: true,
		Text: fmt.Sprintf("%s belongs to %s, and is %s done. Its containers will be stopped, and it cannot be resumed.",
			app.Id, app.User, percent(app.Progress.GetFraction(), 1)),
		Fields:  []field{{Name: "reason", Label: "Reason", Help: "Optional. Its owner sees it, and it goes into the audit log."}},
		allowed: app.MayModify,
	}, func() error {
		_, err := v.cluster.KillApplication(v.ctx, &pb.KillApplicationRequest{ApplicationId: app.Id, Reason: v.posted("reason")})
		return err
	})
}

func (v *visit) move() error {
	app, err := v.report(v.path("app"))
	if err != nil {
		return err
	}
	if ended(app) {
		return v.redirect("/ui/apps/" + app.Id)
	}
	queue := field{Name: "queue", Label: "Queue", Value: app.Queue, Choices: []choice{{app.Queue, app.Queue}}}
	for _, q := range v.me.Queues {
		if q.Name != app.Queue {
			queue.Choices = append(queue.Choices, choice{q.Name, q.Name})
		}
	}
	priority := field{Name: "priority", Label: "Priority", Value: fmt.Sprint(app.Priority), Help: "Higher goes first within the queue."}
	return v.confirm(confirmation{
		Question: "Move " + cmp.Or(app.Name, app.Id) + "?", Button: "Move application", Back: "/ui/apps/" + app.Id,
		Text:   fmt.Sprintf("%s belongs to %s. Its containers keep running, and count for the new queue.", app.Id, app.User),
		Fields: []field{queue, priority}, allowed: app.MayModify,
	}, func() error {
		n, err := strconv.ParseInt(v.posted("priority"), 10, 32)
		if err != nil {
			return rpc.Errorf(connect.CodeInvalidArgument, "the priority must be a whole number")
		}
		request := &pb.UpdateApplicationRequest{ApplicationId: app.Id, Priority: new(int32(n))}
		if v.posted("queue") != app.Queue {
			request.Queue = new(v.posted("queue"))
		}
		_, err = v.cluster.UpdateApplication(v.ctx, request)
		return err
	})
}

func (v *visit) changeNode() error {
	found, err := v.cluster.GetNode(v.ctx, &pb.GetNodeRequest{Name: v.path("node")})
	if err != nil {
		return err
	}
	name := found.Node.Name
	c := confirmation{Back: "/ui/nodes/" + name, allowed: v.me.User.Admin}
	reason := field{Name: "reason", Label: "Reason", Help: "Optional. Every user can read it."}
	switch v.path("action") {
	case "cordon":
		c.Question, c.Button, c.Fields = "Cordon "+name+"?", "Cordon node", []field{reason}
		c.Text = "It will get no new containers. Those that it has run on."
		return v.confirm(c, func() error {
			_, err := v.admin.CordonNode(v.ctx, &pb.CordonNodeRequest{Node: name, Reason: v.posted("reason")})
			return err
		})
	case "drain":
		c.Question, c.Button, c.Danger = "Drain "+name+"?", "Drain node", true
		c.Text = "It will get no new containers. Those that still run after the grace period are stopped, and their tasks run elsewhere."
		c.Fields = []field{
			reason,
			{Name: "grace", Label: "Grace period", Value: "1h", Help: "Such as 90s or 2h. With 0 they stop at once."},
		}
		return v.confirm(c, func() error {
			grace, err := time.ParseDuration(v.posted("grace"))
			if err != nil || grace < 0 {
				return rpc.Errorf(connect.CodeInvalidArgument, "the grace period must be a time such as 90s or 2h")
			}
			_, err = v.admin.DrainNode(v.ctx, &pb.DrainNodeRequest{Node: name, Reason: v.posted("reason"), Grace: durationpb.New(grace)})
			return err
		})
	case "uncordon":
		c.Question, c.Button, c.Text = "Put "+name+" back to work?", "Uncordon node", "This undoes a cordon or a drain."
		return v.confirm(c, func() error {
			_, err := v.admin.UncordonNode(v.ctx, &pb.UncordonNodeRequest{Node: name})
			return err
		})
	}
	return v.noSuchPage()
}

func (v *visit) changeQueue() error {
	name, action := v.path("queue"), v.path("action")
	c := confirmation{Back: "/ui/queues", allowed: v.me.User.Admin}
	switch action {
	case "stop":
		c.Question, c.Button, c.Danger = "Stop "+name+"?", "Stop queue", true
		c.Text = "It and the queues below it will refuse new applications. Those that they have run on."
	case "start":
		c.Question, c.Button = "Start "+name+"?", "Start queue"
		c.Text = "It will take applications again, unless a queue above it is stopped."
	default:
		return v.noSuchPage()
	}
	return v.confirm(c, func() error {
		_, err := v.admin.SetQueueState(v.ctx, &pb.SetQueueStateRequest{Queue: name, Stopped: action == "stop"})
		return err
	})
}
