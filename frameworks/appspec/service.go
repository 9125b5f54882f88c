package appspec

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/bobbin-run/bobbin/amsdk"
)

// scalePrefix begins the checkpoint's key for the size that a service was given.
const scalePrefix = "instances/"

// addresses lists where a group's tasks run now, by the name of the port.
func (s *stage) addresses() map[string][]string {
	found := map[string][]string{}
	for _, port := range s.ports {
		found[port] = []string{}
		for _, status := range s.tasks.Running() {
			found[port] = append(found[port], net.JoinHostPort(status.GetHost(), fmt.Sprint(status.GetPorts()[port])))
		}
	}
	return found
}

// serve lets tasks look services up, and users scale them too, until stop is called.
func (a *application) serve(ctx context.Context) (stop func(), err error) {
	if err := a.restoreSizes(ctx); err != nil {
		return nil, err
	}
	self, err := amsdk.Self()
	if err != nil {
		return nil, err
	}
	listener, err := self.Listen(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	forTasks, forUsers := http.NewServeMux(), http.NewServeMux()
	forTasks.HandleFunc("GET /services", a.listServices)
	forUsers.Handle("/", forTasks)
	forUsers.HandleFunc("PUT /services/{group}/instances", a.scale)
	server := &http.Server{Handler: forTasks}
	var serving sync.WaitGroup
	// Both end only when they are stopped, or the attempt is over.
	serving.Go(func() { _ = server.Serve(listener) })
	serving.Go(func() { _ = a.master.ServeClients(ctx, forUsers) })
	return func() {
		cancel()
		server.Close()
		serving.Wait()
	}, nil
}

func (a *application) restoreSizes(ctx context.Context) error {
	if a.master.Attempt().Number == 1 {
		return nil
	}
	saved, err := a.master.Saved(ctx)
	for name, g := range a.groups {
		if n, err := strconv.Atoi(string(saved[scalePrefix+name])); err == nil {
			a.tasks, g.Instances = a.tasks+n-g.Instances, n
		}
	}
	return err
}

func (a *application) listServices(w http.ResponseWriter, r *http.Request) {
	services := map[string]map[string][]string{}
	err := a.runner.Do(r.Context(), func() {
		for name, g := range a.groups {
			if g.Service {
				services[name] = g.addresses()
			}
		}
	})
	if err == nil { // Otherwise nobody waits for the answer.
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(services)
	}
}

func (a *application) scale(w http.ResponseWriter, r *http.Request) {
	n, err := strconv.Atoi(r.FormValue("count"))
	if err == nil {
		if stopped := a.runner.Do(r.Context(), func() { err = a.resize(r.Context(), r.PathValue("group"), n) }); stopped != nil {
			err = stopped
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

// resize adds tasks at the end of a service, or removes its last.
func (a *application) resize(ctx context.Context, name string, n int) error {
	g := a.groups[name]
	if g == nil || !g.Service {
		services := slices.DeleteFunc(slices.Sorted(maps.Keys(a.groups)), func(name string) bool { return !a.groups[name].Service })
		return fmt.Errorf("there is no service %.80q; the application has %s", name, strings.Join(services, ", "))
	}
	if most := maxInstances - a.tasks + g.Instances; n < 0 || n > most {
		return fmt.Errorf("%s can have 0 to %d instances", name, most)
	}
	if err := a.master.Save(ctx, scalePrefix+name, []byte(strconv.Itoa(n))); err != nil {
		return err
	}
	if !slices.Contains(a.waiting, g) {
		var excess []string
		for i := n; i < g.Instances; i++ {
			excess = append(excess, strconv.Itoa(i))
		}
		g.tasks.Remove(excess...)
		g.tasks.Add(make([]amsdk.Task, max(n-g.Instances, 0))...)
	}
	a.tasks, g.Instances = a.tasks+n-g.Instances, n
	a.startReady()
	return nil
}

// Scale asks a running application's master, through the given client, to resize a service.
func Scale(ctx context.Context, master *http.Client, group string, instances int) error {
	address := fmt.Sprintf("%s/services/%s/instances?count=%d", amsdk.MasterURL, url.PathEscape(group), instances)
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, address, nil)
	if err != nil {
		return err
	}
	response, err := master.Transport.RoundTrip(request) // whose errors do not quote the address
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	text, _ := io.ReadAll(response.Body) // It is in memory.
	return fmt.Errorf("%.500s", strings.TrimSpace(string(text)))
}
