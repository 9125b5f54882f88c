package scale

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

const mib = 1 << 20

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An operator watches a cluster's daemons through its ResourceManager.
type operator struct {
	t       testing.TB
	config  client.Config
	manager *rpc.Manager
}

func newOperator(t testing.TB, sh *e2e.Shell) *operator {
	config, err := client.Load(sh.Path("cluster/" + cluster.AdminFile))
	check(t, err)
	identity, err := auth.Trust(config.CA)
	check(t, err)
	manager, err := rpc.NewManager(config.Addresses, identity, config.Token)
	check(t, err)
	t.Cleanup(manager.Close)
	return &operator{t, config, manager}
}

func (o *operator) get(route string) string {
	o.t.Helper()
	ctx, cancel := context.WithTimeout(o.t.Context(), e2e.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rpc.ManagerURL+route, nil)
	check(o.t, err)
	response, err := rpc.Retry(ctx, func() (*http.Response, error) { return o.manager.Do(request) })
	check(o.t, err)
	defer response.Body.Close()
	check(o.t, rpc.ResponseError(response))
	body, err := io.ReadAll(response.Body)
	check(o.t, err)
	return string(body)
}

// scrape returns a way to look up metrics as they are now, by name and labels.
func (o *operator) scrape(route string) func(series string) float64 {
	o.t.Helper()
	text := o.get(route)
	return func(series string) float64 {
		o.t.Helper()
		_, rest, found := strings.Cut(text, "\n"+series+" ")
		if !found {
			o.t.Fatalf("%s has no %s", route, series)
		}
		line, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(line, 64)
		check(o.t, err)
		return value
	}
}
