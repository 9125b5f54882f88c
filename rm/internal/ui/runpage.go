package ui

import (
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type runPage struct {
	Problem, At           string // At is the name of the field that has the problem
	Bundle, SideFiles     field
	Inputs, Params        []field
	Output, Overwrite     field
	Name, Queue           field
	More                  []field
	MoreIsOpen, MaySubmit bool
	Uploads               []upload
	// Read and Write are the paths that the user's jobs may use, in some queue or other.
	Read, Write []string
}

func bundleChoice(b *pb.Bundle) choice {
	return choice{b.Digest + "/" + strings.TrimPrefix(reference(b), b.Owner+"/"), reference(b)}
}

func (v *visit) showRunForm(form jobForm, problem error) error {
	listed, err := v.cluster.ListBundles(v.ctx, &pb.ListBundlesRequest{})
	if err != nil {
		return err
	}
	page := newRunPage(form, v.me, listed.Bundles)
	status := http.StatusOK
	if problem != nil {
		status = http.StatusBadRequest
		page.Problem, page.At = form.blame(sentence(problem))
		page.markProblem()
	}
	v.render(status, "run", "Run a job", page)
	return nil
}

func newRunPage(form jobForm, me *pb.WhoamiResponse, bundles []*pb.Bundle) *runPage {
	page := &runPage{
		Bundle: field{
			Name:    "bundle",
			Label:   "Bundle to run",
			Value:   form.Get("bundle"),
			Choices: []choice{{"", "Choose or upload one"}},
		},
		SideFiles: field{Name: sideFiles, Label: label(sideFiles), Help: "Files that every task gets.", Uploads: true},
		Output:    form.field("output"),
		Overwrite: form.field("overwrite"),
		Name:      form.field("name"),
		Queue:     form.field("queue"),
		Uploads:   form.uploads(),
		MaySubmit: len(me.Queues) > 0,
	}
	for _, b := range bundles {
		page.Bundle.Choices = append(page.Bundle.Choices, bundleChoice(b))
	}
	if _, name, _ := strings.Cut(page.Bundle.Value, "/"); !page.Bundle.offersValue() {
		page.Bundle.Choices = append(page.Bundle.Choices, choice{page.Bundle.Value, name + " (uploaded)"})
	}
	for _, rest := range form.named("input") {
		name := "input" + rest
		page.Inputs = append(page.Inputs, field{Name: name, Label: label(name), Value: form.Get(name), Kind: "lines", Uploads: true})
	}
	for _, name := range form.named("param.") {
		page.Params = append(page.Params, field{
			Name: "param." + name, Label: name, Value: form.Get("param." + name), Placeholder: form.Get("fallback." + name),
		})
	}
	page.Output.Help = "Leave it empty to preview and download the result here. Or name a new folder on the nodes, or a URL."
	page.Queue.Choices, page.Queue.Help = []choice{{"", "As the cluster's rules say"}}, ""
	page.Read, page.Write = me.User.GetData().GetRead(), me.User.GetData().GetWrite()
	for _, queue := range me.Queues {
		page.Queue.Choices = append(page.Queue.Choices, choice{queue.Name, queue.Name})
		page.Read, page.Write = append(page.Read, queue.GetData().GetRead()...), append(page.Write, queue.GetData().GetWrite()...)
	}
	if !page.Queue.offersValue() {
		page.Queue.Choices = append(page.Queue.Choices, choice{page.Queue.Value, page.Queue.Value})
	}
	page.Read, page.Write = distinct(slices.Concat(page.Read, page.Write)), distinct(page.Write)
	form.flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"input", "output", "overwrite", "name", "queue"}, flag.Name) {
			page.More = append(page.More, form.field(flag.Name))
			page.MoreIsOpen = page.MoreIsOpen || form.Get(flag.Name) != ""
		}
	})
	return page
}

func (f field) offersValue() bool {
	return slices.ContainsFunc(f.Choices, func(c choice) bool { return c.Value == f.Value })
}

// markProblem moves the problem to its field, if the page has that.
func (p *runPage) markProblem() {
	fields := []*field{&p.Bundle, &p.SideFiles, &p.Output, &p.Overwrite, &p.Name, &p.Queue}
	for _, list := range [][]field{p.Inputs, p.Params, p.More} {
		for i := range list {
			fields = append(fields, &list[i])
		}
	}
	if i := slices.IndexFunc(fields, func(f *field) bool { return f.Name == p.At }); i >= 0 {
		fields[i].Problem, p.Problem = p.Problem, ""
		p.MoreIsOpen = p.MoreIsOpen || slices.ContainsFunc(p.More, func(f field) bool { return f.Problem != "" })
	}
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
