package ui

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/human"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

//go:embed templates static
var files embed.FS

// templates has one template for each page, named after its file, and the parts that they share.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formats()).ParseFS(files, "templates/*.html"))
})

// assetVersion changes with any asset, which lets browsers keep them for good.
var assetVersion = sync.OnceValue(func() string {
	hash := sha256.New()
	names, _ := fs.Glob(files, "static/*") // the pattern is sound
	for _, name := range names {
		data, _ := files.ReadFile(name) // it was just listed
		hash.Write(data)
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
})

func serveAsset(w http.ResponseWriter, r *http.Request) {
	data, err := files.ReadFile("static/" + r.PathValue("name"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if r.URL.Query().Get("v") == assetVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeContent(w, r, r.PathValue("name"), time.Time{}, bytes.NewReader(data))
}

// A frame is what every template gets. Page is the part that differs.
type frame struct {
	Page     any
	Title    string
	User     *pb.User // nil before login
	CanRun   bool
	Handover *handover
	url      *url.URL
}

// In reports whether the page is at or below a path.
func (f frame) In(path string) bool { return strings.HasPrefix(f.url.Path+"/", path+"/") }

// At reports whether the page is at a path.
func (f frame) At(path string) bool { return f.url.Path == path }

// Param returns a parameter of the page's address.
func (f frame) Param(name string) string { return f.url.Query().Get(name) }

// With returns the page's address with other values for some parameters, given
// as name and value in turn. An empty value removes one.
func (f frame) With(pairs ...string) string {
	query := f.url.Query()
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: f.url.Path, RawQuery: query.Encode()}).String()
}

func (v *visit) show(name, title string, page any) error {
	v.render(http.StatusOK, name, title, page)
	return nil
}

func (v *visit) render(status int, name, title string, page any) {
	var html strings.Builder
	f := frame{Page: page, Title: title, User: v.me.GetUser(), CanRun: v.config.Options != nil, Handover: v.offerHandover(), url: v.r.URL}
	if err := templates().ExecuteTemplate(&html, name+".html", f); err != nil {
		v.config.Log.Error("cannot render a page", "path", v.r.URL.Path, "error", err)
		http.Error(v.w, "This page cannot be shown. The ResourceManager's log says why.", http.StatusInternalServerError)
		return
	}
	// The template has escaped markup. Control characters are escaped here, in the whole page at
	// once, so that no field can be forgotten.
	v.send(status, human.Escape(strings.ReplaceAll(html.String(), "\r\n", "\n"), "\n\t"))
}

// compressFrom is the size, in bytes, from which a page that is fetched again and again is worth compressing.
const compressFrom = 32 << 10

func (v *visit) send(status int, html string) {
	var body io.Writer = v.w
	if len(html) >= compressFrom && strings.Contains(v.r.Header.Get("Accept-Encoding"), "gzip") {
		v.w.Header().Set("Content-Encoding", "gzip")
		compressed, _ := gzip.NewWriterLevel(v.w, gzip.BestSpeed) // the level is valid
		defer compressed.Close()
		body = compressed
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = io.WriteString(body, html) // the browser has gone if this fails
}

func (v *visit) fail(err error) {
	status := statusOf(err)
	if status == http.StatusUnauthorized {
		v.askToLogIn()
		return
	}
	v.render(status, "error", http.StatusText(status), sentence(err))
}

func statusOf(err error) int {
	switch connect.CodeOf(err) {
	case connect.CodeUnauthenticated:
		return http.StatusUnauthorized
	case connect.CodePermissionDenied:
		return http.StatusForbidden
	case connect.CodeNotFound:
		return http.StatusNotFound
	case connect.CodeInvalidArgument, connect.CodeFailedPrecondition, connect.CodeAlreadyExists:
		return http.StatusBadRequest
	case connect.CodeResourceExhausted:
		return http.StatusTooManyRequests
	case connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeCanceled:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
