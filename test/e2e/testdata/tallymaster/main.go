// Command tallymaster is a framework for tests. Its one task calls it as many times as its argument says,
// and users can add to a counter. It remembers the calls in a log, and leaves their number as its output.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/amsdk"
)

func main() {
	self, err := amsdk.Self()
	if err != nil {
		log.Fatal(err)
	}
	if os.Getenv("BOBBIN_TASK") != "" {
		call(self)
		return
	}
	amsdk.Main(func(ctx context.Context, m *amsdk.Master) error { return run(ctx, m, self) })
}

func call(self *amsdk.Container) {
	calls, _ := strconv.Atoi(os.Args[1])
	for i := range calls {
		response, err := self.Client.Post(amsdk.MasterURL+"/seen?n=1", "text/plain", io.MultiReader(strings.NewReader(strconv.Itoa(i))))
		if err != nil || response.StatusCode != http.StatusOK || response.Header.Get("Seen-From") != self.ID {
			log.Fatal(response, err)
		}
		response.Body.Close()
		time.Sleep(20 * time.Millisecond)
	}
}

func run(ctx context.Context, m *amsdk.Master, self *amsdk.Container) error {
	calls, earlier, err := amsdk.OpenLog[string](ctx, m, "calls")
	if err != nil {
		return err
	}
	var seen sync.Map
	for _, text := range earlier {
		seen.Store(text, true)
	}
	listener, err := self.Listen(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, err := io.ReadAll(r.Body)
		if err != nil || calls.Append(ctx, string(text)) != nil {
			panic(http.ErrAbortHandler) // The call broke off, or the attempt is over.
		}
		seen.Store(string(text), true)
		w.Header().Set("Seen-From", amsdk.Caller(r.Header))
	}))
	runner := amsdk.NewRunner(m)
	go m.ServeClients(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Method, " ", runner.Do(r.Context(), func() { runner.Count("users", "calls", 1) }))
	}))
	task, err := m.Program("self", os.Args[1])
	if err != nil {
		return err
	}
	runner.Group(amsdk.GroupConfig{Name: "caller", Launch: task}).Add(amsdk.Task{})
	if err := runner.Run(ctx, nil); err != nil {
		return err
	}
	count := 0
	for range seen.Range {
		count++
	}
	runner.SetStatus(fmt.Sprint(count, " calls"))
	if dir := os.Getenv("BOBBIN_OUTPUT"); dir != "" {
		return os.WriteFile(dir+"/calls", []byte(strconv.Itoa(count)), 0o644)
	}
	return nil
}
