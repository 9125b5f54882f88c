package rm

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A browser keeps cookies and follows redirects. What needs a real one is in test/e2e.
type browser struct {
	t      testing.TB
	client *http.Client
	base   string
}

type page struct {
	t      testing.TB
	status int
	header http.Header
	path   string // after redirects
	body   string
}

func (c *cluster) browser() *browser {
	transport := rpc.NewTransport(must(auth.Trust(c.authority.PEM())), auth.ManagerName)
	transport.DisableCompression = false
	client := &http.Client{Jar: must(cookiejar.New(nil)), Transport: transport}
	c.t.Cleanup(client.CloseIdleConnections)
	return &browser{c.t, client, c.server.Address()}
}

func (c *cluster) browserOf(p *party) *browser {
	b := c.browser()
	b.post("/ui/login", "token", p.token).is(http.StatusOK, "Overview")
	return b
}

// do takes headers as name and value in turn.
func (b *browser) do(method, path, body string, headers ...string) page {
	request := must(http.NewRequestWithContext(b.t.Context(), method, b.base+path, strings.NewReader(body)))
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := b.client.Do(request)
	check(b.t, err)
	defer response.Body.Close()
	return page{
		b.t, response.StatusCode, response.Header, response.Request.URL.RequestURI(),
		string(must(io.ReadAll(response.Body))),
	}
}

func (b *browser) get(path string) page { return b.do(http.MethodGet, path, "") }

func (b *browser) post(path string, fields ...string) page {
	form := url.Values{}
	for pair := range slices.Chunk(fields, 2) {
		form.Set(pair[0], pair[1])
	}
	return b.do(http.MethodPost, path, form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

// is fails the test unless the page has the status, and shows each text. One that starts with ! must be absent.
func (p page) is(status int, texts ...string) page {
	p.t.Helper()
	shown := html.UnescapeString(p.body)
	if p.status != status {
		p.t.Fatalf("%s has status %d, want %d:\n%s", p.path, p.status, status, shown)
	}
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(shown, text) == absent {
			p.t.Errorf("%s shows %q: %v", p.path, text, absent)
		}
	}
	return p
}

// link returns the address of the link with a label, or "".
func (p page) link(label string) string {
	if match := regexp.MustCompile(`href="([^"]*)"[^>]*>` + label + `</a>`).FindStringSubmatch(p.body); match != nil {
		return must(must(url.Parse(p.path)).Parse(html.UnescapeString(match[1]))).RequestURI()
	}
	return ""
}

func TestWebLogin(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	ana, b := c.user("ana"), c.browser()
	b.get("/").is(http.StatusUnauthorized, "Log in")
	b.get("/ui/nodes?q=x").is(http.StatusUnauthorized, `value="/ui/nodes?q=x"`)
	b.get("/ui/static/base.css").is(http.StatusOK)
	b.get("/ui/static/..%2Ftemplates%2Flog.html").is(http.StatusNotFound)
	b.post("/ui/login").is(http.StatusUnauthorized, "Choose your client file")
	b.post("/ui/login", "token", "wrong-secret").is(http.StatusUnauthorized,
		"does not know this credential", "!wrong-secret")
	b.post("/ui/login", "token", strings.Repeat("x", 70_000)).is(http.StatusBadRequest, "limit of 64KiB")

	b.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	header := b.post("/ui/login", "token", ana.token, "next", "/ui/queues").is(http.StatusSeeOther).header
	cookie := must(http.ParseSetCookie(header.Get("Set-Cookie")))
	guarded := cookie.HttpOnly && cookie.Secure && cookie.SameSite == http.SameSiteStrictMode
	if !guarded || strings.Contains(cookie.Value, ana.token) || header.Get("Location") != "/ui/queues" {
		t.Errorf("the login was answered with %v", header)
	}
	policy := b.get("/ui/").is(http.StatusOK, "ana").header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") {
		t.Errorf("the content policy is %q", policy)
	}
	b.do(http.MethodPost, "/bobbin.v1.ClientService/Whoami", "{}", "Content-Type", "application/json").is(http.StatusUnauthorized)

	b.post("/ui/logout").is(http.StatusSeeOther)
	c.browser().do(http.MethodGet, "/ui/", "", "Cookie", cookie.Name+"="+cookie.Value).
		is(http.StatusUnauthorized, "Your session has ended")
}

func TestWebLoginWithAClientFile(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	for file, status := range map[string]int{
		"addresses: [x]\r\n# token: old\r\ntoken: \"" + c.secret + "\"\r\n": http.StatusOK,
		`{"ca": "x", "token": "` + c.secret + `"}`:                          http.StatusOK,
		"\ufefftoken: " + c.secret:                                          http.StatusOK,
		"join_token: " + c.secret:                                           http.StatusUnauthorized,
	} {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		must(io.WriteString(must(form.CreateFormFile("file", "admin.yaml")), file))
		check(t, form.Close())
		c.browser().do(http.MethodPost, "/ui/login", body.String(), "Content-Type", form.FormDataContentType()).is(status)
	}
}

func TestWebSessionEndsWithItsCredential(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	rotated, revoked := c.browserOf(c.user("ana")), c.browserOf(c.user("ben"))
	must(c.admin.RotateUser(t.Context(), &pb.RotateUserRequest{Name: "ana"}))
	rotated.get("/ui/apps").is(http.StatusUnauthorized)
	revoked.get("/ui/apps").is(http.StatusOK)
	must(c.admin.RevokeUser(t.Context(), &pb.RevokeUserRequest{Name: "ben"}))
	revoked.get("/ui/apps").is(http.StatusUnauthorized)
}

func TestWebKillObeysOriginAndACLs(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	ana := c.user("ana")
	id := must(ana.submit(func(s *pb.Submission) { s.ViewAcl = []string{"ben"} }))
	owner, kill := c.browserOf(ana), "/ui/apps/"+id+"/kill"
	for _, path := range []string{kill, "/ui/run", "/ui/login", "/ui/logout"} {
		owner.do(http.MethodPost, path, "", "Sec-Fetch-Site", "same-site").is(http.StatusForbidden, "another site")
		owner.do(http.MethodPost, path, "", "Origin", "https://example.org").is(http.StatusForbidden, "another site")
	}
	c.browserOf(c.user("ben")).post(kill).is(http.StatusForbidden, "ben may view")
	stranger := c.browserOf(c.user("eve"))
	stranger.post(kill).is(http.StatusNotFound)
	stranger.get("/ui/apps").is(http.StatusOK, "No applications yet")
	owner.get(kill).is(http.StatusOK, "cannot be resumed")
	if state := ana.report(id).State; state != pb.ApplicationState_APPLICATION_STATE_ACCEPTED {
		t.Fatalf("the application is %v after only refusals", state)
	}

	owner.post(kill, "reason", "wrong input").is(http.StatusOK, "killed by ana: wrong input")
	entries := must(c.admin.ReadAudit(t.Context(), &pb.ReadAuditRequest{})).Entries
	if !slices.ContainsFunc(entries, func(e *pb.AuditEntry) bool {
		return e.Caller == "ana" && e.Action == "KillApplication" && strings.HasPrefix(e.Remote, "127.0.0.1:")
	}) {
		t.Errorf("the audit log lacks the kill: %v", entries)
	}
}

func TestWebPagesOfAnEmptyCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	b := c.browserOf(c.admin)
	b.get("/").is(http.StatusOK, "No node takes work", "Nothing is running", "!NaN")
	b.get("/ui/queues?by=cpu").is(http.StatusOK, "root.default", "!NaN")
	b.get("/ui/nodes?offset=500").is(http.StatusOK, "No node has joined yet")
	b.get("/ui/apps?q=%ff").is(http.StatusOK, "No application matches")
	for _, path := range []string{"/ui/none", "/ui/nodes/none", "/ui/apps/none", "/ui/logs/none", "/ui/run"} {
		b.get(path).is(http.StatusNotFound)
	}
	for _, path := range []string{"/ui/apps?state=odd", "/ui/apps?before=odd", "/ui/nodes?offset=-1"} {
		b.get(path).is(http.StatusBadRequest)
	}
}

func TestWebPagesThroughApplications(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	for i := range 120 {
		id := must(c.admin.submit(func(s *pb.Submission) { s.Name = fmt.Sprint([]string{"even-", "odd-"}[i%2], i) }))
		if i < 119 {
			check(t, c.admin.kill(id))
		}
	}
	b := c.browserOf(c.admin)
	first := b.get("/ui/apps?q=EVEN").is(http.StatusOK, ">even-118<", ">even-20<", "!>even-18<", "!odd-")
	b.get(first.link("Older")).is(http.StatusOK, ">even-18<", ">even-0<", "!>even-20<", "!odd-", "!Older")
	explain := &pb.ExplainApplicationRequest{ApplicationId: must(c.admin.submit())}
	why := must(c.admin.ExplainApplication(t.Context(), explain)).Reasons[0]
	b.get(first.link("Waiting")).is(http.StatusOK, "No application matches")
	b.get("/ui/apps?state=waiting").is(http.StatusOK, "odd-119", why, "!odd-117")
}

func TestWebShowsUsersTextAsText(t *testing.T) {
	t.Parallel()
	const text, shown = "<i>\"\x1b[2J\u202e", `<i>"\x1b[2J\u202e`
	c := newCluster(t, "")
	n := c.node("node-1")
	id := must(c.admin.submit(func(s *pb.Submission) { s.Name = text }))
	m, now := c.nextMaster(n), timestamppb.Now()
	request := &pb.AllocateRequest{Progress: &pb.Progress{
		Status: text, Stages: []*pb.StageProgress{{Name: text, Total: 150}},
		Counters: []*pb.Counter{{Group: text, Name: text, Value: 1234567}},
	}}
	for task := range int64(150) {
		request.Tasks = append(request.Tasks, &pb.TaskAttempt{
			Stage: text, Task: task, Attempt: 1, Node: "node-1", ContainerId: m.container,
			Input: text, Outcome: pb.TaskOutcome_TASK_OUTCOME_SUCCEEDED,
			Started: &timestamppb.Timestamp{Seconds: now.Seconds - 2},
			Ended:   &timestamppb.Timestamp{Seconds: now.Seconds},
		})
	}
	request.Tasks[0].Outcome, request.Tasks[0].Diagnostics = pb.TaskOutcome_TASK_OUTCOME_FAILED, text
	request.Tasks[1].Started.Seconds -= 8
	must(m.allocate(request))

	b, app := c.browserOf(c.admin), "/ui/apps/"+id
	for _, path := range []string{
		"/ui/", "/ui/apps", app, app + "/tasks", app + "/containers", app + "/kill",
		"/ui/nodes/node-1", "/ui/logs/" + m.container,
	} {
		if p := b.get(path).is(http.StatusOK, shown, "!\x1b", "!\u202e", "!ZgotmplZ"); strings.Contains(p.body, "<i>") {
			t.Errorf("%s has the user's markup", path)
		}
	}
	b.get(app).is(http.StatusOK, "1,234,567", "5.0× skewed", "1 failed attempt", `id="timeline"`)
	b.get(b.get(app+"/tasks").is(http.StatusOK, "1–100 of 150").link("Next")).is(http.StatusOK, "101–150 of 150", "#149")
	b.get("/ui/nodes?q=healthy").is(http.StatusOK, "heat-1")
	b.get("/ui/nodes?q=lost").is(http.StatusOK, "No node matches")
}

// The nodes of these tests have logs of numbered lines: a gigabyte on stderr, and a few pages on stdout.
const logLine = "line %010d\n"

var logSizes = map[pb.LogStream]int64{pb.LogStream_LOG_STREAM_STDERR: 1 << 30, pb.LogStream_LOG_STREAM_STDOUT: 3 << 19}

func logText(from, to int64) []byte {
	var text []byte
	for line := from / 16; line*16 < to; line++ {
		text = fmt.Appendf(text, logLine, line)
	}
	return text[from%16:][:to-from]
}

func (n *node) ReadContainerLog(
	_ context.Context, request *pb.ReadContainerLogRequest,
) (*pb.ReadContainerLogResponse, error) {
	size, from := logSizes[request.Range.Stream], request.Range.Offset
	if from < 0 {
		from += size
	}
	to := min(from+min(request.Range.Limit, 1<<20), size)
	return &pb.ReadContainerLogResponse{Page: &pb.LogPage{Data: logText(from, to), NextOffset: to, Size: size}}, nil
}

func TestWebPagesThroughALog(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n := c.node("node-1")
	must(c.admin.submit())
	b, log := c.browserOf(c.admin), "/ui/logs/"+c.nextMaster(n).container
	line := func(number int) string { return fmt.Sprintf("\n"+logLine, number) }

	const lines, perPage = 1 << 26, 4096
	tail := b.get(log).is(http.StatusOK, line(lines-1), line(lines-perPage+1), "!"+line(lines-perPage), "data-live")
	if len(tail.body) > 100_000 {
		t.Errorf("the page has %d bytes", len(tail.body))
	}
	b.get(tail.link("Earlier")).is(http.StatusOK, line(lines-perPage), "!"+line(lines-perPage+1))
	start := b.get(tail.link("Start")).is(http.StatusOK, line(0), line(perPage-1), "!"+line(perPage))
	b.get(start.link("Later")).is(http.StatusOK, line(perPage), "!"+line(perPage-1))
	b.get(log+"?from=5").is(http.StatusOK, "Bytes 5–65,536 of")
	b.get(log+"?from=99999999999").is(http.StatusOK, "!line 0")
	b.get(log + "?stream=other").is(http.StatusBadRequest)

	if got := b.get(log + "/stdout").is(http.StatusOK).body; got != string(logText(0, logSizes[pb.LogStream_LOG_STREAM_STDOUT])) {
		t.Errorf("the download differs from the log; it has %d bytes", len(got))
	}
}
