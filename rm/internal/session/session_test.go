package session

import (
	"bytes"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/rm/internal/state"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSessionsExpireAreBoundedAndStoreNoCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored := must(state.OpenFile(t.TempDir()+"/state", false))
		defer stored.Close()
		s := must(Open(stored))
		other, oldest := must(s.Begin("ben", "token of ben")), must(s.Begin("ana", "token of ana"))
		var newest string
		for range maxOfOne {
			time.Sleep(time.Second)
			newest = must(s.Begin("ana", "token of ana"))
		}
		s = must(Open(stored))
		if got := []string{
			s.Token(other),
			s.Token(oldest),
			s.Token(newest),
		}; !slices.Equal(
			got,
			[]string{"token of ben", "", "token of ana"},
		) {
			t.Errorf("got the tokens %q, want only ana's oldest gone", got)
		}
		must(0, stored.Scan("", func(key string, value []byte) error {
			if record := append(
				[]byte(key),
				value...); bytes.Contains(record, []byte("token of")) ||
				bytes.Contains(record, []byte(newest)) {
				t.Errorf("the state holds %q", record)
			}
			return nil
		}))
		time.Sleep(lifetime + time.Second)
		if s.Token(newest) != "" {
			t.Error("a session outlived its time")
		}
		must(s.Begin("ana", "token of ana"))
		if kept := len(must(Open(stored)).byHash); kept != 1 {
			t.Errorf("%d sessions are kept, want 1", kept)
		}
	})
}
