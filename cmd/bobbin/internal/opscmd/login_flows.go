package opscmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// loginPatience is how long a person may take at the provider, unless the provider says.
const loginPatience = 10 * time.Minute

var errLoginTimeout = errors.New("the login was not confirmed in time; run it again")

// loginByDevice shows a code, and asks the cluster until the person has confirmed it.
func (inv *invocation) loginByDevice(
	ctx context.Context, c *client.Client, finish *pb.FinishLoginRequest,
) (*pb.FinishLoginResponse, error) {
	begun, err := c.Login.BeginLogin(ctx, &pb.BeginLoginRequest{})
	if err != nil {
		return nil, err
	}
	inv.Console.Note("Open this page on any machine, and confirm the code %s:\n\n  %s\n", begun.UserCode, begun.Url)
	lifetime := begun.Lifetime.AsDuration()
	if lifetime <= 0 {
		lifetime = loginPatience
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lifetime, errLoginTimeout)
	defer cancel()
	finish.Ticket = begun.Ticket
	for pause := max(begun.Interval.AsDuration(), time.Second); ; {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
		result, err := c.Login.FinishLogin(ctx, finish)
		if err != nil || !result.Pending {
			return result, err
		}
		if result.SlowDown {
			pause += 5 * time.Second
		}
	}
}

// loginByBrowser sends the browser to the provider, which sends it back to a port on loopback.
func (inv *invocation) loginByBrowser(
	ctx context.Context, c *client.Client, finish *pb.FinishLoginRequest, port uint16,
) (*pb.FinishLoginResponse, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port, or use --device", err)
	}
	defer listener.Close()
	finish.RedirectUrl = "http://" + listener.Addr().String() + "/callback"
	begun, err := c.Login.BeginLogin(ctx, &pb.BeginLoginRequest{RedirectUrl: finish.RedirectUrl})
	if err != nil {
		return nil, err
	}
	inv.Console.Note("Log in on this page. If your browser is on another machine, use --device instead.\n\n  %s\n", begun.Url)
	openInBrowser(begun.Url)

	finish.Ticket = begun.Ticket
	if finish.Query, err = awaitBrowser(ctx, listener, begun.State); err != nil {
		return nil, err
	}
	return c.Login.FinishLogin(ctx, finish)
}

// awaitBrowser returns the query string of the first request that has the login's state.
func awaitBrowser(ctx context.Context, listener net.Listener, state string) (string, error) {
	queries := make(chan string, 1)
	callback := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the login that bobbin is waiting for.", http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "You can close this page. Your terminal shows whether you are logged in.")
		select {
		case queries <- strings.ToValidUTF8(r.URL.RawQuery, ""):
		default: // the page was loaded twice
		}
	}
	server := &http.Server{Handler: http.HandlerFunc(callback), ReadHeaderTimeout: rpc.StallTimeout}
	server.SetKeepAlivesEnabled(false)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends with an error when it is shut down
	defer func() {
		// Let the answer reach the browser, but do not wait for connections that it opened in advance.
		grace, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if server.Shutdown(grace) != nil {
			server.Close()
		}
		serving.Wait()
	}()
	select {
	case query := <-queries:
		return query, nil
	case <-time.After(loginPatience):
		return "", errLoginTimeout
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// openInBrowser is a convenience, and may fail unnoticed: the address has been printed.
func openInBrowser(address string) {
	if !strings.HasPrefix(address, "https://") && !strings.HasPrefix(address, "http://") {
		return // an opener would run whatever handles another scheme
	}
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	cmd := exec.Command(cmp.Or(os.Getenv("BROWSER"), opener), address) //nolint:noctx // The browser outlives the command.
	if cmd.Start() == nil {
		_ = cmd.Process.Release()
	}
}
