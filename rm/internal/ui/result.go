package ui

import (
	"cmp"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type resultPage struct {
	App     *pb.ApplicationReport
	Result  *pb.ListResultResponse
	Files   []*pb.ResultFile
	Shown   string // the path of the file in Table
	Table   *pb.Table
	Problem string // why there is no table
	Pager   pager
}

// hasResult reports whether the cluster was left an application's output.
func hasResult(app *pb.ApplicationReport) bool {
	hasOutput := func(c *pb.ContainerStatus) bool { return c.Output != "" }
	return outcome(app) == "succeeded" && (app.Progress.GetResult() != "" || slices.ContainsFunc(app.Containers, hasOutput))
}

func (v *visit) result() (err error) {
	page := resultPage{Shown: v.r.URL.Query().Get("file")}
	if page.App, err = v.report(v.path("app")); err != nil {
		return err
	}
	if page.Result, err = v.cluster.ListResult(v.ctx, &pb.ListResultRequest{ApplicationId: page.App.Id}); err != nil {
		return err
	}
	slices.SortFunc(page.Result.Files, func(a, b *pb.ResultFile) int {
		return cmp.Or(strings.Count(a.Path, "/")-strings.Count(b.Path, "/"), compareNames(a.Path, b.Path))
	})
	if page.Files, err = paged(v, page.Result.Files, &page.Pager); err != nil {
		return err
	}
	var largest *pb.ResultFile // of the first folder that has data; an empty part may still have a header
	for _, f := range page.Files {
		sameFolder := largest == nil || path.Dir(f.Path) == path.Dir(largest.Path)
		if f.SizeBytes > largest.GetSizeBytes() && sameFolder && !strings.HasPrefix(f.Path, "_") {
			largest = f
		}
	}
	page.Shown = cmp.Or(page.Shown, largest.GetPath())
	if page.Shown != "" {
		request := &pb.PreviewResultRequest{ApplicationId: page.App.Id, Path: strings.ToValidUTF8(page.Shown, "?")}
		if preview, err := v.cluster.PreviewResult(v.ctx, request); err != nil {
			page.Problem = sentence(err)
		} else {
			page.Table = preview.Table
		}
	}
	return v.show("result", "Result of "+title(page.App), page)
}

// downloadResult sends one file, or a zip of all. It is always an attachment, so no browser takes it for a page.
func (v *visit) downloadResult() error {
	id, file := v.path("app"), v.r.URL.Query().Get("file")
	if _, err := v.cluster.ListResult(v.ctx, &pb.ListResultRequest{ApplicationId: id}); err != nil {
		return err
	}
	from, name := "/results/"+id, id+".zip"
	if file != "" {
		from, name = from+"/"+file, path.Base(file)
	}
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	callGate(
		v.ctx,
		v.w,
		&http.Request{Method: http.MethodGet, URL: &url.URL{Path: from}, Header: http.Header{"Range": v.r.Header["Range"]}},
	)
	return nil
}
