package service

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
)

func TestTenantsTakeTurnsAtTheCore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allowances limits
		l := &loop{normal: make(chan *call)}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		send := func(name string) *call {
			who, c := &caller{name: name}, &call{}
			if _, err := allowances.enter(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil), who, 500); err != nil {
				t.Fatal(err)
			}
			go func() { _ = l.hand(context.WithValue(ctx, callerKey{}, who), c) }()
			synctest.Wait()
			return c
		}
		for range 100 {
			send("flooder")
		}
		wanted, ahead := send("bystander"), 0
		for <-l.normal != wanted {
			ahead++
		}
		if ahead > maxInLine {
			t.Errorf("%d calls of one tenant went ahead of another's first", ahead)
		}
	})
}

func TestCollectionsAreRationedForEachUser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allowances limits
		allowed := 0
		for range 1000 {
			if allowances.mayCollect("ana") {
				allowed++
			}
		}
		if allowed != 10 || !allowances.mayCollect("bo") {
			t.Errorf("ana had %d collections at once, or bo none", allowed)
		}
	})
}
