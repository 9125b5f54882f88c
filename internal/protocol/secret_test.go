package protocol

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestParseSecretUse(t *testing.T) {
	for text, want := range map[string]*pb.SecretUse{
		"db-password":     {Name: "db-password", Variable: "DB_PASSWORD"},
		"db:env=PGPASS":   {Name: "db", Variable: "PGPASS"},
		"tls.key:file":    {Name: "tls.key", Variable: "TLS_KEY_FILE", File: true},
		"gcp:file=KEY_AT": {Name: "gcp", Variable: "KEY_AT", File: true},
	} {
		if got, err := ParseSecretUse(text); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s: got %v and %v", text, got, err)
		}
	}
	for _, text := range []string{"", "db=hunter2", "db:hunter2", "db:env=hunter2!", "2fa", "db:env=BOBBIN_MODULE_JOB", "../db"} {
		if _, err := ParseSecretUse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
