package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/test/oidctest"
)

// startWithProvider starts a cluster without nodes, at whose provider ana has the subject 1.
func startWithProvider(t *testing.T) (*Shell, *Cluster, *oidctest.Provider) {
	sh, provider := NewShell(t), oidctest.Start(t, oidctest.Person{Subject: "1", Name: "ana", Groups: []string{"data"}})
	c := sh.InitCluster(1)
	c.Manager.Append(provider.Settings())
	c.Start()
	return sh, c, provider
}

func TestANewcomerLogsIn(t *testing.T) {
	t.Parallel()
	sh, c, provider := startWithProvider(t)
	newcomer := sh.With("BROWSER=true", "HOME="+sh.Path("home"), "XDG_CONFIG_HOME="+sh.Path("home/config"))
	fails := func(who *Shell, want string, args ...string) {
		t.Helper()
		if result := who.Run(args...); result.Status == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%q: got %v, want a failure with %q", args, result, want)
		}
	}
	invitation := strings.Fields(c.Admin.Must("admin", "user", "invite"))[1:]
	address := invitation[1]
	fails(newcomer, "you need its --fingerprint", "login", address+"/ui/")
	fails(newcomer, "no authority with that fingerprint", "login", address, "--fingerprint", strings.Repeat("0", 64))
	fails(c.Admin, "would be lost", "login")

	t.Log("by browser, from nothing")
	login := newcomer.Start(invitation...)
	page := regexp.MustCompile(`http://\S+`).FindString(login.Await(provider.Issuer))
	back := provider.Visit(page, "1")
	forged := *back
	forged.RawQuery = "code=x&state=y"
	if a, b := statusOf(t, forged.String()), statusOf(t, back.String()); a != http.StatusBadRequest || b != http.StatusOK {
		t.Errorf("a request with another state got %d, and the right one %d", a, b)
	}
	result := login.Wait()
	file, found := strings.CutPrefix(strings.TrimSpace(result.Stdout), "export BOBBIN_CLUSTER=")
	if info, err := os.Stat(file); !found || err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v, and the file: %v, %v", result, info, err)
	}
	ana := newcomer.With("BOBBIN_CLUSTER=" + file)
	if me := ana.Must("whoami"); !regexp.MustCompile(`User: +ana\n(?s:.*)Groups: +data\n`).MatchString(me) {
		t.Errorf("whoami says:\n%s", me)
	}

	t.Log("again, by device, once the token is revoked")
	var tokens []struct{ ID string }
	ana.JSON(&tokens, "token", "list")
	ana.Must("token", "revoke", tokens[0].ID)
	fails(ana, "revoked", "whoami")
	login = ana.Start("login", "--device")
	provider.Confirm(regexp.MustCompile(`code ([\w-]+)`).FindStringSubmatch(login.Await(provider.Issuer))[1], "1")
	if result := login.Wait(); result.Status != 0 {
		t.Fatal(result)
	}

	t.Log("with the provider down")
	provider.Down.Store(true)
	c.Manager.Restart(syscall.SIGTERM)
	ana.Must("whoami")
	fails(ana, "is down", "login")
}

func statusOf(t *testing.T, address string) int {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
