package ui

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A Job is what a user asks for on the page that runs a bundle. Zero is the default.
type Job struct {
	// Digest names the bundle among the cluster's blobs, and Bundle reads it.
	Digest string
	Bundle *io.SectionReader

	Inputs            []string
	Output            string
	Params            map[string]string
	Reducers          int
	Memory, SplitSize resource.Bytes
}

type runPage struct {
	Form    url.Values // as last sent
	Problem string
	Bundles []choice
	Queues  []*pb.QueueAccess
	// Read and Write are the paths that the user's jobs may use, in some queue or other.
	Read, Write []string
}

// A choice is an option of a select. That of a bundle has the value DIGEST/NAME.
type choice struct{ Value, Label string }

var errCannotRun = connect.NewError(connect.CodeNotFound,
	errors.New("this ResourceManager was started without a framework to run bundles with"))

func (v *visit) runForm() error { return v.showRunForm(http.StatusOK, runPage{}) }

func (v *visit) showRunForm(status int, page runPage) error {
	if v.config.Prepare == nil {
		return errCannotRun
	}
	listed, err := v.cluster.ListBundles(v.ctx, &pb.ListBundlesRequest{})
	if err != nil {
		return err
	}
	for _, b := range listed.Bundles {
		name := fmt.Sprint(b.Name, "@", b.Version)
		page.Bundles = append(page.Bundles, choice{b.Digest + "/" + name, b.Owner + "/" + name})
	}
	// Keep offering a bundle that was just uploaded, so that a mistake elsewhere in the form does
	// not lose it.
	sent := page.Form.Get("bundle")
	if sent != "" && !slices.ContainsFunc(page.Bundles, func(c choice) bool { return c.Value == sent }) {
		_, name, _ := strings.Cut(sent, "/")
		page.Bundles = append(page.Bundles, choice{sent, name + " (uploaded)"})
	}
	page.Queues = v.me.Queues
	page.Read, page.Write = v.me.User.GetData().GetRead(), v.me.User.GetData().GetWrite()
	for _, queue := range page.Queues {
		page.Read = append(page.Read, queue.GetData().GetRead()...)
		page.Write = append(page.Write, queue.GetData().GetWrite()...)
	}
	page.Read, page.Write = distinct(slices.Concat(page.Read, page.Write)), distinct(page.Write)
	v.render(status, "run", "Run a job", page)
	return nil
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// upload streams a bundle to the blob store, which checks its digest and the user's quota.
func (v *visit) upload() error {
	put := &http.Request{
		Method: http.MethodPut, URL: &url.URL{Path: "/blobs/" + v.r.PathValue("digest")},
		Header: http.Header{}, Body: v.r.Body, ContentLength: v.r.ContentLength,
	}
	inProcessClient{v.config.Gate}.serve(v.ctx, v.w, put)
	return nil
}

func (v *visit) run() error {
	if v.config.Prepare == nil {
		return errCannotRun
	}
	if err := v.readForm(maxForm); err != nil {
		return err
	}
	id, err := v.submit(v.r.PostForm)
	if err != nil {
		return v.showRunForm(http.StatusBadRequest, runPage{Form: v.r.PostForm, Problem: sentence(err)})
	}
	return v.redirect("/ui/apps/" + id)
}

func (v *visit) submit(form url.Values) (id string, err error) {
	job, err := parseJob(form)
	if err != nil {
		return "", err
	}
	digest, name, _ := strings.Cut(form.Get("bundle"), "/")
	if digest == "" {
		return "", errors.New("upload a bundle, or choose one that is on the cluster")
	}
	if job.Bundle, err = v.openBlob(digest); err != nil {
		return "", err
	}
	job.Digest = digest
	submission, err := v.config.Prepare(job)
	if err != nil {
		return "", err
	}
	submission.Name = cmp.Or(valid(form.Get("name")), valid(name))
	submission.Queue = valid(form.Get("queue"))
	response, err := v.cluster.SubmitApplication(v.ctx, &pb.SubmitApplicationRequest{
		RequestId: rand.Text(), Submission: submission,
	})
	return response.GetReport().GetId(), err
}

func parseJob(form url.Values) (job Job, err error) {
	job = Job{
		Inputs: lines(form.Get("inputs")),
		Output: strings.TrimSpace(form.Get("output")),
		Params: map[string]string{},
	}
	if len(job.Inputs) == 0 || job.Output == "" {
		return job, errors.New("name at least one input, and a new folder for the output")
	}
	for _, line := range lines(form.Get("params")) {
		name, value, ok := strings.Cut(line, "=")
		if !ok {
			return job, fmt.Errorf("the parameter %.100q has no value: write it as NAME=VALUE", line)
		}
		job.Params[name] = value
	}
	if text := strings.TrimSpace(form.Get("reducers")); text != "" {
		if job.Reducers, err = strconv.Atoi(text); err != nil || job.Reducers < 1 {
			return job, fmt.Errorf("the number of reducers is %.100q: give a whole number from 1, or leave it empty",
				text)
		}
	}
	size := func(field, label string, into *resource.Bytes) error {
		if text := strings.TrimSpace(form.Get(field)); text != "" {
			if err := into.Set(text); err != nil {
				return fmt.Errorf("%s: %w", label, err)
			}
		}
		return nil
	}
	err = cmp.Or(size("memory", "worker memory", &job.Memory), size("split", "split size", &job.SplitSize))
	return job, err
}

// lines returns those lines of a text that are not blank, trimmed.
func lines(text string) (kept []string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			kept = append(kept, line)
		}
	}
	return kept
}

// A blob reads one of the user's blobs through the gate, a block at a time.
type blob struct {
	visit  *visit
	digest string
	size   int64
	start  int64 // of block
	block  []byte
}

const blockSize = 1 << 20

func (v *visit) openBlob(digest string) (*io.SectionReader, error) {
	b := &blob{visit: v, digest: digest}
	if err := b.load(0); err != nil {
		return nil, err
	}
	return io.NewSectionReader(b, 0, b.size), nil
}

// ReadAt relies on its SectionReader to stop at the end.
func (b *blob) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		if at := offset + int64(n) - b.start; at >= 0 && at < int64(len(b.block)) {
			n += copy(p[n:], b.block[at:])
		} else {
			err = b.load(offset + int64(n))
		}
	}
	return n, err
}

func (b *blob) load(start int64) error {
	request, err := http.NewRequestWithContext(b.visit.ctx, http.MethodGet,
		rpc.ManagerURL+"/blobs/"+url.PathEscape(b.digest), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, start+blockSize-1))
	response, err := inProcessClient{b.visit.config.Gate}.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := rpc.ResponseError(response); err != nil {
		return err
	}
	_, size, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
	if b.size, err = strconv.ParseInt(size, 10, 64); err != nil { // only an empty blob has no ranges
		return errors.New("the bundle is an empty file: make one with `bobbin build DIR`")
	}
	b.start = start
	b.block, err = io.ReadAll(response.Body)
	return err
}
