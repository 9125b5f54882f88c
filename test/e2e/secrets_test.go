//go:build slow && linux

package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// Both values hold secretCore, which is what the tests search for.
const (
	secretCore  = "q7vXk2-hush-Zp93w"
	tokenValue  = "token-" + secretCore
	keyValue    = "first line\nkey-" + secretCore + "\n"
	tellSecrets = `echo "got ${#TOKEN} and $(wc -c < $KEY_FILE) bytes: $TOKEN $(cat $KEY_FILE)" >&2; exit 1`
)

var toldSecrets = fmt.Sprintf(`got %d and %d bytes: \[secret\] \[secret\]`, len(tokenValue), len(keyValue))

func (sh *Shell) setSecret(name, value string) {
	sh.t.Helper()
	cmd := exec.Command(Binary(sh.t), "secret", "set", name)
	cmd.Env, cmd.Stdin = sh.env, strings.NewReader(value)
	if output, err := cmd.CombinedOutput(); err != nil {
		sh.t.Fatalf("%v: %s", err, output)
	}
}

// skipWithoutSecretFiles skips a test on a host that gives containers no root of their own.
func skipWithoutSecretFiles(t *testing.T, result Result) {
	if strings.Contains(result.Stderr, "this node has no namespaces") {
		t.Skip(result.Stderr)
	}
}

// checkNoSecret searches for the values as they are, and in the base64 of a plan.
func checkNoSecret(t *testing.T, where string, data []byte) {
	t.Helper()
	forms := []string{secretCore}
	for skip := range 3 { // The encoding depends on where the text starts.
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secretCore[skip:skip+15])))
	}
	for _, form := range forms {
		if bytes.Contains(data, []byte(form)) {
			t.Errorf("%s holds a secret", where)
		}
	}
}

// checkNoSecretInFiles returns the names of the files that it searched.
func checkNoSecretInFiles(t *testing.T, files fs.FS) (searched string) {
	t.Helper()
	_ = fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() { // A file may go while the cluster runs.
			data, _ := fs.ReadFile(files, path)
			checkNoSecret(t, path, data)
			searched += path + "\n"
		}
		return nil
	})
	return searched
}

func TestSecretsReachTasksAndNothingElse(t *testing.T) {
	t.Parallel()
	cluster := NewShell(t).StartCluster(1)
	sh, input := cluster.Admin, cluster.Admin.Write("in.txt", "boom\n")
	sh.setSecret("token", tokenValue+"\n")
	sh.setSecret("key", keyValue)
	withSecrets := func(command string, args ...string) []string {
		return append([]string{command, "--secret", "token", "--secret", "key:file"}, args...)
	}
	skipWithoutSecretFiles(t, sh.Run(withSecrets("exec", "true")...))

	// This task tells its secrets only when it is signalled, under another agent than the one that started it.
	sh.Write("lasting.sh", fmt.Sprintf("tell() { %s; }\ntrap tell TERM\necho ready\nsleep 3600 & wait\n", tellSecrets))
	lasting := strings.TrimSpace(sh.Must(withSecrets("exec", "--detach", "--cpu", "0.1", "--file", "lasting.sh", "sh", "lasting.sh")...))
	Eventually(t, "the task is ready", func() bool { return strings.Contains(sh.Run("app", "logs", lasting).Stdout, "ready") })
	if searched := checkNoSecretInFiles(t, os.DirFS(sh.Dir)); !strings.Contains(searched, "plan.json") {
		t.Errorf("no live container's files are among:\n%s", searched)
	}
	cluster.Manager.Restart(syscall.SIGTERM)
	cluster.Nodes[0].Restart(syscall.SIGKILL)
	cluster.AwaitNodes(1)

	spec := fmt.Sprintf("secrets: [token, key:file]\ngroups: {tell: {command: [sh, -c, %q]}}", tellSecrets)
	for _, args := range [][]string{
		withSecrets("exec", "sh", "-c", tellSecrets),
		withSecrets("exec", wasiProbe(t), "secret"),
		{"submit", sh.Write("spec.yaml", spec)},
		withSecrets("run", Bundle(t, Faulty), "--param", "fault=secret", "--input", input, "--output", "run"),
		withSecrets("stream", "--mapper", tellSecrets, "--input", input, "--output", "native"),
		withSecrets("stream", "--mapper", wasiProbe(t)+" secret", "--input", input, "--output", "wasm"),
	} {
		result := sh.Run(args...)
		result.expect(t, 1, "", toldSecrets)
		checkNoSecret(t, fmt.Sprint("the output of ", args), []byte(result.Stdout+result.Stderr))
	}
	sh.Must("app", "kill", lasting)
	Eventually(t, "the first task has told its secrets", func() bool {
		logs := sh.Run("app", "logs", lasting)
		return regexp.MustCompile(toldSecrets).MatchString(logs.Stdout + logs.Stderr)
	})
	sh.Run("exec", "sh", "-c", `echo "[$TOKEN]"; ls /bobbin/task-secrets`).expect(t, 2, `^\[\]\n$`, "No such file")

	checkNoSecretIsShown(t, sh)
	sh.Must("admin", "backup", "backup.zip")
	backup := must(zip.OpenReader(sh.Path("backup.zip")))
	defer backup.Close()
	if searched := checkNoSecretInFiles(t, backup); searched == "" {
		t.Error("the backup is empty")
	}
	checkNoSecretInFiles(t, os.DirFS(sh.Dir))
	checkNoSecret(t, "a daemon's log", []byte(cluster.Manager.Output()+cluster.Nodes[0].Output()))
}

// checkNoSecretIsShown searches what the commands and the web UI say of every application.
func checkNoSecretIsShown(t *testing.T, sh *Shell) {
	config := must(client.Load(sh.Path("cluster/admin.yaml")))
	manager := must(rpc.NewManager(config.Addresses, must(auth.Trust(config.CA)), config.Token))
	defer manager.Close()
	commands := [][]string{{"admin", "audit"}, {"secret", "list"}}
	var applications []Report
	sh.JSON(&applications, "app", "list")
	for _, app := range applications {
		commands = append(commands, []string{"app", "status", app.ID}, []string{"app", "logs", app.ID}, []string{"app", "tasks", app.ID})
		for _, page := range []string{"", "tasks", "containers"} {
			path := filepath.Join("/ui/apps", app.ID, page)
			response, err := manager.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, rpc.ManagerURL+path, nil)))
			if err != nil {
				t.Fatal(err)
			}
			checkNoSecret(t, path, must(io.ReadAll(response.Body)))
			response.Body.Close()
			if response.StatusCode != http.StatusOK {
				t.Errorf("%s: %s", path, response.Status)
			}
		}
	}
	for _, args := range commands {
		checkNoSecret(t, fmt.Sprint(args), []byte(sh.Must(append(args, "--json")...)))
	}
}

func TestAnEmbeddedClusterTakesSecretsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	args := []string{"exec", "--secret", "token", "--secret", "key:file", "sh", "-c", tellSecrets}
	sh.Run(args...).expect(t, 1, "^$", "variable TOKEN, which is not set")
	result := sh.With("TOKEN="+tokenValue, "KEY="+keyValue).Run(args...)
	skipWithoutSecretFiles(t, result)
	result.expect(t, 1, "^$", toldSecrets)
	if searched := checkNoSecretInFiles(t, os.DirFS(sh.Dir)); !strings.Contains(searched, "stderr") {
		t.Errorf("the history's logs are not among:\n%s", searched)
	}
}
