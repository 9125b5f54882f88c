package awsprofile_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage/awsprofile"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile/awstest"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

var quiet = slog.New(slog.DiscardHandler)

const profiles = `
[profile fixed]
aws_access_key_id = fixed
aws_secret_access_key = hush
[profile role]
role_arn = arn:aws:iam::123456789012:role/etl
source_profile = fixed
[profile program]
credential_process = echo '{"Version": 1, "AccessKeyId": "program", "SecretAccessKey": "hush"}'
[profile garbled]
credential_process = echo '{"SecretAccessKey": "hush"'
[profile role-of-garbled]
role_arn = arn:aws:iam::123456789012:role/etl
source_profile = garbled
[profile keyless]
region = eu-west-3
`

func setenv(t *testing.T, entries string) {
	for entry := range strings.FieldsSeq(entries) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func TestKeysComeFromWhereAWSLooks(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	storagetest.Must(t, os.WriteFile(token, []byte("a web identity"), 0o600))
	const container = "AWS_CONTAINER_CREDENTIALS_FULL_URI=LOOPBACK/key"
	for _, c := range []struct{ profile, env, want string }{
		{"default", "AWS_ACCESS_KEY_ID=variable AWS_SECRET_ACCESS_KEY=hush", "key variable"},
		{"default", "AWS_PROFILE=fixed", "key fixed"},
		{"default", "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/pod AWS_WEB_IDENTITY_TOKEN_FILE=" + token, "key pod-1"},
		{"default", container, "key container"},
		{"default", "", "key instance"},
		{"fixed", "AWS_ACCESS_KEY_ID=variable AWS_SECRET_ACCESS_KEY=hush", "key fixed"},
		{"role", "AWS_DEFAULTS_MODE=auto", "key etl-1"},
		{"program", "", "key program"},
		{"garbled", "", "run that program by hand"},
		{"role-of-garbled", "", "run that program by hand"},
		{"keyless", "", "keyless has no key"},
		{"keyless", container, "keyless has no key"},
		{"misspelt", "", "settings of the profile misspelt"},
	} {
		t.Run(c.profile, func(t *testing.T) {
			aws := awstest.Isolate(t)
			aws.Configure(t, profiles)
			setenv(t, strings.ReplaceAll(c.env, "LOOPBACK", aws.URL))
			key, err := new(awsprofile.Cache).Key(t.Context(), c.profile, quiet)
			if got := fmt.Sprint("key ", key.ID, ", error ", err); !strings.Contains(got, c.want) || strings.Contains(got, "hush") {
				t.Errorf("with %q: got %s; want %s", c.env, got, c.want)
			}
			if asked := aws.Metadata.Load() > 0; asked != (c.want == "key instance") {
				t.Errorf("with %q: asked the metadata service: %v", c.env, asked)
			}
		})
	}
}

func expectKey(t *testing.T, cache *awsprofile.Cache, profile, want string) {
	t.Helper()
	if key, err := cache.Key(t.Context(), profile, quiet); key.ID != want {
		t.Errorf("got the key %q and %v, want %q", key.ID, err, want)
	}
}

func TestARoleIsAssumedAgainOnlyNearItsEnd(t *testing.T) {
	aws, cache := awstest.Isolate(t), &awsprofile.Cache{}
	aws.Configure(t, profiles)
	aws.Lifetime.Store(int64(2 * time.Minute))
	expectKey(t, cache, "role", "etl-1")
	aws.Lifetime.Store(int64(time.Hour))
	expectKey(t, cache, "role", "etl-2")
	expectKey(t, cache, "role", "etl-2")
	cache.Clear()
	expectKey(t, cache, "role", "etl-3")
}

func TestAKeyThatIsReplacedInItsFileIsFollowed(t *testing.T) {
	aws, cache := awstest.Isolate(t), &awsprofile.Cache{}
	aws.Configure(t, profiles)
	synctest.Test(t, func(t *testing.T) {
		expectKey(t, cache, "fixed", "fixed")
		aws.Configure(t, strings.Replace(profiles, "id = fixed", "id = newer", 1))
		time.Sleep(time.Minute)
		expectKey(t, cache, "fixed", "newer")
	})
}

func TestOnlyAnOutageIsTemporary(t *testing.T) {
	aws, cache := awstest.Isolate(t), &awsprofile.Cache{}
	aws.Configure(t, profiles)
	for status, temporary := range map[int32]bool{http.StatusServiceUnavailable: true, http.StatusForbidden: false} {
		aws.Refusal.Store(status)
		if _, err := cache.Key(t.Context(), "role", quiet); err == nil || awsprofile.Temporary(err) != temporary {
			t.Errorf("status %d: got %v", status, err)
		}
	}
}

func TestTheMostSpecificSettingNamesTheServer(t *testing.T) {
	const config = `
[profile regional]
region = eu-west-3
[profile general]
endpoint_url = http://general.invalid
[profile special]
endpoint_url = http://general.invalid
services = mine
[services mine]
s3 =
  endpoint_url = http://special.invalid
`
	for env, want := range map[string]string{
		"":                     "https://s3.us-east-1.amazonaws.com",
		"AWS_PROFILE=regional": "https://s3.eu-west-3.amazonaws.com",
		"AWS_PROFILE=general":  "http://general.invalid",
		"AWS_PROFILE=special":  "http://special.invalid",
		"AWS_PROFILE=special AWS_ENDPOINT_URL=http://a.invalid":                  "http://a.invalid",
		"AWS_ENDPOINT_URL=http://a.invalid AWS_ENDPOINT_URL_S3=http://b.invalid": "http://b.invalid",
		"AWS_PROFILE=special AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true":           "https://s3.us-east-1.amazonaws.com",
	} {
		t.Run(env, func(t *testing.T) {
			awstest.Isolate(t).Configure(t, config)
			setenv(t, env)
			profile, err := awsprofile.Load(t.Context(), awsprofile.Default, quiet)
			storagetest.Must(t, err)
			if got := profile.URL(t.Context()); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
