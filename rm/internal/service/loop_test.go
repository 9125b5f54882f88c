package service

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestTenantsTakeTurnsAtTheCore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allowances limits
		l := &loop{normal: make(chan *call)}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		send := func(name string) *call {
			who, c := &caller{name: name}, &call{}
			if _, err := allowances.enter(ctx, who, 500); err != nil {
				t.Fatal(err)
			}
			go func() { _ = l.enqueue(context.WithValue(ctx, callerKey{}, who), c) }()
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
		if ahead > maxWaitingForLoop {
			t.Errorf("%d calls of one tenant went ahead of another's first", ahead)
		}
	})
}

func TestOnlyIdleAllowancesAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allowances limits
		for allowances.mayCollect("ana") {
		}
		for caller := range 5000 {
			allowances.mayAuditRefusal(strconv.Itoa(caller))
			time.Sleep(time.Millisecond) // of the fake clock
		}
		if kept := len(allowances.allowances); kept > 1500 || allowances.mayCollect("ana") {
			t.Errorf("%d allowances are kept, or ana's was made anew", kept)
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
