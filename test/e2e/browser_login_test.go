//go:build browser

package e2e

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserLogsInAtTheProvider(t *testing.T) {
	_, c, provider := startWithProvider(t)
	address, b := strings.Fields(c.Admin.Must("admin", "user", "invite"))[2], newBrowser(t)

	b.follow(chromedp.Navigate(address + "/ui/queues"))
	b.sees("#sso", "Log in with Example")
	b.follow(click("#sso"))
	b.sees("h1", "Who are you?")
	b.do(click("#ana"))
	b.sees(".masthead .user", "ana")
	b.await("location.pathname", "/ui/queues")
	if cookies := b.eval("document.cookie"); cookies != "" {
		t.Errorf("scripts can read the cookies %q", cookies)
	}

	provider.Down.Store(true)
	b.follow(chromedp.Navigate(address + "/ui/nodes"))
	b.sees(".masthead .user", "ana")
	b.follow(click(".masthead form button"))
	b.follow(click("#sso"))
	b.sees("[role=alert]", "is down")
}
