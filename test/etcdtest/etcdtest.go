// Package etcdtest runs a real etcd on loopback, for tests behind the build tag etcd.
package etcdtest

import (
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Start returns the URL of an etcd that ends with the test. The server is the
// tool that tools/etcd pins, which Go builds on first use.
func Start(t testing.TB) string {
	t.Helper()
	root := output(t, exec.Command("go", "list", "-m", "-f", "{{.Dir}}"))
	locate := exec.Command("go", "tool", "-n", "server")
	locate.Dir = filepath.Join(root, "tools", "etcd")
	clients, peers := freeURL(t), freeURL(t)
	server := exec.Command(output(t, locate), "--data-dir", t.TempDir(), "--log-level", "fatal",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
	server.Stderr = t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// It may have ended already, and its status is that of the kill.
		_, _ = server.Process.Kill(), server.Wait()
	})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if response, err := http.Get(clients + "/health"); err == nil {
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return clients
			}
		}
	}
	t.Fatal("etcd did not become healthy")
	return ""
}

func output(t testing.TB, cmd *exec.Cmd) string {
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v", cmd, err)
	}
	return strings.TrimSpace(string(out))
}

func freeURL(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return "http://" + listener.Addr().String()
}
