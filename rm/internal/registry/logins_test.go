package registry

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/rm/internal/state"
)

func TestALoginAtTheLimitEndsOnlyTheOldestLogin(t *testing.T) {
	store, err := state.OpenFile(filepath.Join(t.TempDir(), "state.db"), false)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	r, err := Open(store)
	if err != nil {
		t.Fatal(err)
	}
	var secrets []string
	for range maxTokens + 1 {
		login := Login{Issuer: "provider", Subject: "1", Name: "ana", TokenName: "laptop", Lifetime: time.Hour}
		response, err := r.LogIn(login, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		secrets = append(secrets, response.Secret)
	}
	for i, secret := range secrets {
		if user, _ := r.Authenticate(secret); (user == nil) != (i == 0) {
			t.Errorf("login %d is that of %v", i, user)
		}
	}
}
