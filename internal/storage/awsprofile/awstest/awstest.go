// Package awstest stands in for the AWS services that give out keys, on loopback.
package awstest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// An AWS is STS, EC2's metadata service and a container's credentials endpoint. The
// id of each key names what it is for: the role's name and a serial number, "instance" or "container".
type AWS struct {
	URL string
	// Lifetime is that of the keys for roles, an hour at first.
	Lifetime atomic.Int64
	// Refusal, if set, is the status with which STS answers.
	Refusal atomic.Int32
	// Assumed counts the keys for roles, and Metadata the requests to the metadata service.
	Assumed, Metadata atomic.Int32

	dir string
}

// Start runs the services until the test ends.
func Start(t testing.TB) *AWS {
	a := &AWS{dir: t.TempDir()}
	a.Lifetime.Store(int64(time.Hour))
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	a.URL = server.URL
	return a
}

// Env returns the variables that keep AWS's SDK to these services, and to the file of [AWS.Configure].
func (a *AWS) Env() []string {
	return []string{
		"AWS_CONFIG_FILE=" + filepath.Join(a.dir, "config"),
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_ENDPOINT_URL_STS=" + a.URL,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + a.URL,
		"AWS_EC2_METADATA_DISABLED=",
		"AWS_MAX_ATTEMPTS=1",
	}
}

// Isolate starts the services, and gives this process their variables in place of all its own for AWS.
func Isolate(t testing.TB) *AWS {
	a := Start(t)
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // which restores it at the end
			os.Unsetenv(name)
		}
	}
	for _, entry := range a.Env() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	return a
}

// Configure writes what would be ~/.aws/config.
func (a *AWS) Configure(t testing.TB, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(a.dir, "config"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (a *AWS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		a.assumeRole(w, r)
		return
	}
	id := "container"
	if strings.HasPrefix(r.URL.Path, "/latest/") {
		a.Metadata.Add(1)
		id = "instance"
	}
	switch {
	case r.Method == http.MethodPut: // for a session with the metadata service
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
		fmt.Fprint(w, "session")
	case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
		fmt.Fprint(w, "role")
	default:
		const key = `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "hush", "Token": "hush", "Expiration": %q}`
		fmt.Fprintf(w, key, id, after(time.Hour))
	}
}

func (a *AWS) assumeRole(w http.ResponseWriter, r *http.Request) {
	if status := a.Refusal.Load(); status != 0 {
		w.WriteHeader(int(status))
		fmt.Fprint(w, "<ErrorResponse><Error><Code>Refused</Code><Message>as the test wants</Message></Error></ErrorResponse>")
		return
	}
	const answer = `<%[1]sResponse><%[1]sResult><Credentials>
		<AccessKeyId>%s-%d</AccessKeyId><SecretAccessKey>hush</SecretAccessKey><SessionToken>hush</SessionToken>
		<Expiration>%s</Expiration>
	</Credentials></%[1]sResult></%[1]sResponse>`
	action := "AssumeRole"
	if r.FormValue("WebIdentityToken") != "" {
		action = "AssumeRoleWithWebIdentity"
	}
	fmt.Fprintf(w, answer, action, path.Base(r.FormValue("RoleArn")), a.Assumed.Add(1), after(time.Duration(a.Lifetime.Load())))
}

func after(d time.Duration) string { return time.Now().Add(d).UTC().Format(time.RFC3339) }
