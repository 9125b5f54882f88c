//go:build browser

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/test/peers"
)

func addressOf(c *Cluster) string {
	return strings.Fields(c.Admin.Script("grep -o -m1 'https://[0-9.:]*' $BOBBIN_CLUSTER"))[0]
}

func TestBrowserRunsAJobWithoutADataGrant(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	server := must(peers.StartSeaweedFS(t.Context(), t.TempDir(), "ana"))
	defer server.Stop()
	storagetest.Put(
		t,
		s3.New(t.Context(), must(server.Transport("ana"))),
		"s3://ana/orders",
		map[string]string{"a.csv": "CustomerID,Cents\n1,7\n"},
	)
	c := sh.InitCluster(1)
	c.Manager.Append(fmt.Sprintf("endpoints:\n  lake: {kind: s3, url: %q, buckets: [ana]}\n", server.Endpoint.URL))
	c.Start()
	ana := sh.Write("ana.yaml", c.Admin.Must("admin", "user", "add", "ana"))
	sh.With("BOBBIN_CLUSTER="+ana, "AWS_ACCESS_KEY_ID="+server.Keys["ana"].KeyID, "AWS_SECRET_ACCESS_KEY="+server.Keys["ana"].Secret).
		Must("storage", "login", "lake", "--from-env")
	b := newBrowser(t)
	b.logIn(addressOf(c)+"/ui/run", ana)

	t.Log("the form offers the bundle's inputs, and takes uploads for them")
	b.upload("bundle", Bundle(t, "examples/join"))
	b.upload("input.customers", sh.Write("my <b>people.csv", "ID,Name\n1,\"<img src=x>, =1+1\"\n"))
	b.follow(click("#submit"))
	b.sees(".field:has([name='input.orders']) [role=alert]", "was given none")
	b.upload("input.orders", sh.Write("1.csv", "CustomerID,Cents\n1,100\n"), sh.Write("2.csv", "CustomerID,Cents\n1,20\n2,5\n"))
	b.snap("run")
	b.follow(click("#submit"))
	b.sees("#job", "my <b>people.csv")
	b.sees("#result", "Result")
	b.snap("application")
	b.follow(click("#result"))
	b.sees("#preview thead", "idnameorderscents")
	b.sees("#preview tbody", "1<img src=x>, =1+12120")
	b.snap("result")
	b.eval(`fetch(document.querySelector("#files [href*='download?file=unmatched']").href).
		then(async r => window.got = r.headers.get("Content-Disposition") + " " + await r.text())`)
	b.await("window.got", "attachment; filename=part-00000 id,name,orders,cents\n2,,1,5\n")

	t.Log("run it again, with more orders from S3")
	b.follow(click("#again"))
	b.follow(fill("input.orders", "s3://ana/none"), click("#submit"))
	b.sees(".field:has([name='input.orders']) [role=alert]", "does not exist")
	b.clear("input.orders")
	b.follow(fill("input.orders", "s3://ana/orders"), click("#submit"))
	b.sees("#result", "Result")
	b.follow(click("#result"))
	b.sees("#preview tbody", "3127")

	t.Log("keep the bundle, start from it, and remove it")
	b.follow(click(".underlined a"))
	b.follow(click("#job header a"))
	b.clear("name")
	b.follow(fill("name", "totals"), click("#submit"))
	b.snap("bundles")
	b.follow(click("tbody .action"))
	b.sees("[name=bundle] :checked", "ana/totals@1")
	b.sees("label:has([name='input.customers'])", "Input customers")
	b.follow(chromedp.Navigate(addressOf(c) + "/ui/bundles"))
	b.follow(click("tbody .action + .action"))
	b.follow(click("#submit"))
	b.sees("main", "No bundles yet")
}
