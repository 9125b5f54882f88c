package ui

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const runPath = "/ui/run"

// PlanType is the type of an application that only plans a job.
const PlanType = "plan"

// A check that takes longer than checkTimeout is given up, and so is one that finds no room within checkPatience.
const checkTimeout, checkPatience = time.Minute, 3 * time.Second

var errCannotRun = connect.NewError(connect.CodeNotFound,
	errors.New("this ResourceManager was started without a framework to run bundles with"))

func (v *visit) runForm() error {
	if v.config.Options == nil {
		return errCannotRun
	}
	form := jobForm{url.Values{"input": {""}}, v.config.Options()}
	if id := v.param("again"); id != "" {
		app, err := v.report(id)
		if err != nil {
			return err
		}
		form.fill(app.Job, app.Progress.GetPlan(), app.User == v.me.User.Name)
		if form.Get("queue") != "" {
			form.Set("queue", app.Queue) // by its full name
		}
	} else if name := v.param("bundle"); name != "" {
		found, err := v.cluster.GetBundle(v.ctx, &pb.GetBundleRequest{Reference: name})
		if err != nil {
			return err
		}
		form.Set("bundle", bundleChoice(found.Bundle).Value)
	}
	return v.showRunForm(form, nil)
}

// upload streams a file to the blob store, which checks the user's quota and answers with the digest.
func (v *visit) upload() error {
	callGate(v.ctx, v.w, &http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: "/blobs"}, Header: http.Header{}, Body: v.r.Body, ContentLength: v.r.ContentLength,
	})
	return nil
}

// run takes the form. With the parameter "do" it only shows it again: as it is, or fitted to its bundle.
func (v *visit) run() error {
	if v.config.Options == nil {
		return errCannotRun
	}
	if err := v.readForm(maxForm); err != nil {
		return err
	}
	form := jobForm{url.Values{}, v.config.Options()}
	for name, values := range v.r.PostForm {
		for _, value := range values {
			form.Add(strings.ToValidUTF8(name, "?"), strings.ToValidUTF8(value, "?"))
		}
	}
	job := form.job()
	switch v.param("do") {
	case "show":
		return v.showRunForm(form, nil)
	case "fit":
		job.Uploads = slices.DeleteFunc(job.Uploads, func(u *pb.JobUpload) bool { return !u.SideFile })
		job.Options = slices.DeleteFunc(job.Options, func(o *pb.JobOption) bool { return o.Name == "input" || o.Name == "output" })
		return v.showRunForm(form, v.check(form, job))
	}
	if err := form.checkParams(); err != nil {
		return v.showRunForm(form, err)
	}
	hasInput := slices.ContainsFunc(job.Options, func(o *pb.JobOption) bool { return o.Name == "input" }) ||
		slices.ContainsFunc(job.Uploads, func(u *pb.JobUpload) bool { return !u.SideFile })
	if !hasInput && !form.Has("no-input") { // The check finds out whether it needs any.
		job.Options = append(job.Options, &pb.JobOption{Name: "no-input", Value: "true"})
	}
	if err := v.check(form, job); err != nil {
		return v.showRunForm(form, err)
	}
	started, err := v.cluster.RunJob(v.ctx, &pb.RunJobRequest{RequestId: rand.Text(), Job: job})
	if err != nil {
		return v.showRunForm(form, err)
	}
	return v.redirect("/ui/apps/" + started.Report.Id)
}

// check runs only the planning of a job, and fits the form to the plan. That takes a container, since the
// ResourceManager runs no user's code and sees no user's files. If the cluster is too busy, the job goes unchecked.
func (v *visit) check(form jobForm, job *pb.Job) error {
	job = proto.CloneOf(job)
	job.Options = append(
		job.Options,
		&pb.JobOption{Name: "explain", Value: "true"},
		&pb.JobOption{Name: "name", Value: "plan of " + job.Bundle},
	)
	started, err := v.cluster.RunJob(v.ctx, &pb.RunJobRequest{RequestId: rand.Text(), Job: job})
	if err != nil {
		return err
	}
	const pause = 50 * time.Millisecond
	id, app, waited := started.Report.Id, started.Report, time.Duration(0)
	for deadline := time.Now().Add(checkTimeout); err == nil && !ended(app) && waited < checkPatience && time.Now().Before(deadline); {
		if app.HeldBack || app.LiveContainers == 0 {
			waited += pause
		}
		time.Sleep(pause)
		app, err = v.report(id)
	}
	if err != nil || !ended(app) {
		kill := &pb.KillApplicationRequest{ApplicationId: id, Reason: "the form no longer waits for it"}
		_, _ = v.cluster.KillApplication(context.WithoutCancel(v.ctx), kill) // It ends by itself once it has run.
		return err
	}
	form.fit(app.Progress.GetPlan())
	if outcome(app) == "failed" {
		return connect.NewError(connect.CodeInvalidArgument, errors.New(app.Diagnostics))
	}
	return nil
}
