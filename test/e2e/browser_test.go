//go:build browser

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// A browser is a tab of headless Chromium. A script's error, or a breach of the content policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WSURLReadTimeout(Patience), chromedp.WindowSize(1280, 800),
		chromedp.IgnoreCertErrors, chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			text := fmt.Sprint(message)
			if err == nil && message.Type != "debug" && !strings.Contains(text, "responded with a status of 40") {
				t.Errorf("the browser says: %s", text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-done
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v, on a page that shows:\n%s", err, b.eval("document.body.innerText"))
	}
}

// follow takes steps that lead to another page, and waits until it has loaded.
func (b browser) follow(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.eval("window.left = true")
	b.do(steps...)
	b.await(`!window.left && document.readyState`, "complete")
}

// eval returns "" if the expression fails, as it does between two pages.
func (b browser) eval(expression string) string {
	result, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return result
}

func (b browser) await(expression, text string) {
	b.t.Helper()
	if !Poll(func() bool { return strings.Contains(b.eval(expression), text) }) {
		b.t.Fatalf("%s never had %q, on a page that shows:\n%s", expression, text, b.eval("document.body.innerText"))
	}
}

func (b browser) sees(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q).textContent", selector), text)
}

func click(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Click(chromedp.CSS(selector))
}

func fill(field, text string) chromedp.Action[chromedp.Void] {
	return chromedp.SendKeys(chromedp.CSS("[name="+field+"]"), text)
}

func choose(file string) chromedp.Action[chromedp.Void] {
	return chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{file})
}

// run fills in and sends the form for a job, by way of its shortcut.
func (b browser) run(bundle string, fields ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.follow(chromedp.KeyEvent("gr"))
	b.do(choose(bundle))
	b.sees("#upload-note", "Uploaded")
	b.follow(append(fields, click("#submit"))...)
}

func TestBrowser(t *testing.T) {
	sh, bundle := NewShell(t), Bundle(t, Faulty)
	input := sh.Write("input.txt", Text(1, 50_000)+"\nboom\n")
	dev := sh.Start("dev")
	said := dev.Await("export BOBBIN_CLUSTER=")
	address := regexp.MustCompile(`https://\S+`).FindString(said)
	clientFile := regexp.MustCompile(`BOBBIN_CLUSTER=(\S+)`).FindStringSubmatch(said)[1]
	defer dev.Stop(syscall.SIGINT)
	admin, b := sh.With("BOBBIN_CLUSTER="+clientFile), newBrowser(t)

	t.Log("log in")
	b.follow(chromedp.Navigate(address))
	b.follow(choose(clientFile), click("#submit"))
	b.sees("#active", "Nothing is running")
	if cookies := b.eval("document.cookie"); cookies != "" || strings.Contains(dev.Output(), "bobbin_user_") {
		t.Errorf("a credential shows in the cookies %q, or in:\n%s", cookies, dev.Output())
	}

	t.Log("upload something else, and then a job, and watch it finish")
	b.run(input, fill("inputs", input), fill("output", sh.Path("counts")))
	b.sees("[role=alert]", "not a Bobbin bundle")
	b.do(choose(bundle))
	b.sees("#upload-note", "Uploaded")
	b.follow(click("#submit"))
	b.sees(".heading .state", "succeeded")
	b.sees("#counters", "records")
	b.sees("#timeline", "node-1")
	CheckWordCount(t, input, sh.Path("counts"))

	t.Log("open a failed task's log")
	b.run(bundle, fill("inputs", input), fill("output", sh.Path("none")), fill("params", "fault=panic"))
	b.sees(".heading .state", "failed")
	b.follow(click("#failures .action"))
	b.sees("#log", "the word was too loud")

	t.Log("updates leave typing and focus alone")
	b.follow(chromedp.KeyEvent("ga"))
	b.do(chromedp.KeyEvent("/half"))
	admin.Must("exec", "--detach", "--name", "<b>sleeper</b>", "--", "sleep", "600")
	b.sees("tbody tr", "running")
	b.do(chromedp.KeyEvent(" typed"))
	b.await("document.activeElement.value", "half typed")
	b.do(chromedp.KeyEvent(kb.Escape + "j"))
	admin.Must("exec", "--name", "newcomer", "--", "true")
	b.sees("tbody tr", "newcomer")
	b.sees(":focus", "<b>sleeper</b>")

	t.Log("kill it, by keyboard")
	b.follow(chromedp.KeyEvent(kb.Enter))
	b.follow(chromedp.Focus(chromedp.CSS("#kill")), chromedp.KeyEvent(kb.Enter))
	b.follow(fill("reason", "it only sleeps"+kb.Enter))
	b.sees(".heading .state", "killed")
	b.sees("#diagnostics", "killed by admin: it only sleeps")

	t.Log("the theme lasts, and no page is wider than a phone")
	b.do(chromedp.KeyEvent("t"), chromedp.EmulateViewport(375, 700))
	for _, path := range []string{b.eval("location.pathname"), "/ui/", "/ui/apps", "/ui/queues", "/ui/nodes",
		"/ui/nodes/node-1", "/ui/run"} {
		b.follow(chromedp.Navigate(address + path))
		got := b.eval(`[document.documentElement.dataset.theme, document.documentElement.scrollWidth <= innerWidth]`)
		if got != "dark,true" {
			t.Errorf("%s: theme and fit are %s", path, got)
		}
	}

	t.Log("a link from another site finds the session, until logout")
	b.follow(chromedp.Navigate(`data:text/html,<a href="` + address + `/ui/queues">queues</a>`))
	b.follow(click("a"))
	b.sees("h1", "Queues")
	b.follow(click(".tools form button"))
	b.follow(chromedp.Navigate(address))
	b.sees("h1", "Log in")
}
