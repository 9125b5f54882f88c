//go:build browser

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// A browser is a tab of headless Chromium. A script's error, or a breach of the content policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// outage is what the browser says when a test has stopped a ResourceManager.
var outage = regexp.MustCompile(`net::ERR_(CONNECTION|FAILED|HTTP2|EMPTY)|status of 503|/ui/active`)

var screenshots = flag.String("screenshots", "", "folder for pictures of the pages that the browser tests visit")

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
			if err == nil && message.Type != "debug" && !strings.Contains(text, "responded with a status of 40") &&
				!outage.MatchString(text) {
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
	return chromedp.SendKeys(chromedp.CSS("[name='"+field+"']"), text)
}

func choose(selector string, files ...string) chromedp.Action[chromedp.Void] {
	return chromedp.SetUploadFiles(chromedp.CSS(selector), files)
}

func (b browser) logIn(address, clientFile string) {
	b.t.Helper()
	b.follow(chromedp.Navigate(address))
	b.follow(choose("[type=file]", clientFile), click("#submit"))
}

// upload chooses files for a field of the form that runs a job, and waits until the form can be sent.
func (b browser) upload(field string, files ...string) {
	b.t.Helper()
	b.eval(`document.addEventListener("change", () => window.taken = true, {once: true}), window.taken = false`)
	b.do(choose("[data-field='"+field+"']", files...))
	b.await(`window.taken && !document.querySelector("#submit").disabled`, "true")
}

// clear empties a field.
func (b browser) clear(field string) {
	b.eval(`document.querySelector("[name='` + field + `']").value = ""`)
}

// holds waits until a field has a value.
func (b browser) holds(field, value string) {
	b.t.Helper()
	b.await(`document.querySelector("[name='`+field+`']").value`, value)
}

func (b browser) snap(name string) {
	if *screenshots != "" {
		must(0, os.WriteFile(filepath.Join(*screenshots, name+".png"), must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))), 0o644))
	}
}
