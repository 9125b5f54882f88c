//go:build browser

package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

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
	b.logIn(address, clientFile)
	b.sees("#active", "Nothing is running")
	if cookies := b.eval("document.cookie"); cookies != "" || strings.Contains(dev.Output(), "bobbin_user_") {
		t.Errorf("a credential shows in the cookies %q, or in:\n%s", cookies, dev.Output())
	}

	t.Log("upload something else, and then a job, and watch it finish")
	b.follow(chromedp.KeyEvent("gr"))
	b.upload("bundle", input)
	b.sees(".field:has([name=bundle]) [role=alert]", "not a Bobbin bundle")
	b.upload("bundle", bundle)
	b.follow(fill("input", sh.Path("inp*.txt")), fill("output", sh.Path("counts")), click("#submit"))
	b.sees(".heading .state", "succeeded")
	b.sees("#counters", "records")
	b.sees("#timeline", "node-1")
	CheckWordCount(t, input, sh.Path("counts"))

	t.Log("the form finds mistakes before it submits, and names their fields")
	b.follow(click("#again"))
	b.follow(click("#submit"))
	b.sees(".field:has([name=output]) [role=alert]", "already exists")
	b.clear("output")
	b.clear("input")
	b.follow(click("#submit"))
	b.sees(".field:has([name=input]) [role=alert]", "was given none")
	b.follow(fill("input", sh.Path("absent")), click("#submit"))
	b.sees(".field:has([name=input]) [role=alert]", "does not exist")
	b.clear("input")
	b.follow(fill("input", input), click("#more summary"), fill("reducers", "many"), click("#submit"))
	b.sees(".field:has([name=reducers]) [role=alert]", "“Reducers” cannot be")
	b.snap("run-problem")

	t.Log("open a failed task's log, and go back to the form")
	b.clear("reducers")
	b.follow(fill("param.fault", "error"), fill("param", "fault = panic"), click("#submit"))
	b.sees(".field:has([name=param]) [role=alert]", "remove one")
	b.clear("param.fault")
	b.follow(click("#submit"))
	b.sees(".heading .state", "failed")
	b.snap("application-failed")
	b.follow(click("#failures .action"))
	b.sees("#log", "the word was too loud")
	b.sees(".facts .state", "failed")
	b.snap("log")
	b.eval("history.go(-2)")
	b.holds("param", "fault = panic")

	t.Log("a session that ends leaves the form's entries")
	b.eval(`fetch("/ui/logout", {method: "POST"}).then(() => window.out = true)`)
	b.await("window.out", "true")
	b.follow(click("#submit"))
	b.follow(choose("[type=file]", clientFile), click("#submit"))
	b.holds("input", input)

	t.Log("a job of the command's can be run again, without the files that it sent")
	admin.Must("run", bundle, "--upload", "--input", input, "--output", "fetched", "--param", "fault=none")
	b.follow(chromedp.KeyEvent("ga"))
	b.follow(click("tbody .name"))
	b.sees("#job", input+" uploaded")
	b.follow(click("#again"))
	b.await(`["input", "output", "param.fault"].map(name => document.querySelector("#run").elements[name].value).join("/")`, "//none")

	t.Log("a rerun's page says how much it reused")
	for _, output := range []string{"first", "second"} {
		admin.Must("run", bundle, "--incremental", "--input", input, "--output", output)
	}
	b.follow(chromedp.KeyEvent("ga"))
	b.follow(click("tbody .name"))
	b.sees("main", "1 of 1 done, 1 reused")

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
	b.snap("confirm")
	b.follow(fill("reason", "it only sleeps"+kb.Enter))
	b.sees(".heading .state", "killed")
	b.sees("#diagnostics", "killed by admin: it only sleeps")

	t.Log("the theme lasts, and no page is wider than a phone")
	b.do(chromedp.KeyEvent("t"), chromedp.EmulateViewport(375, 700))
	for _, path := range []string{b.eval("location.pathname"), "/ui/", "/ui/apps", "/ui/queues", "/ui/nodes",
		"/ui/nodes/node-1", "/ui/run", "/ui/bundles", "/ui/usage", "/ui/audit"} {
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
