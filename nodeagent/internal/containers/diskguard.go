package containers

import (
	"fmt"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
)

const (
	// These bound the time between two checks of a disk's free space.
	minDiskPause, maxDiskPause = 10 * time.Millisecond, 250 * time.Millisecond
	// restFactor keeps the measuring of a disk that stays short to a small part of the time.
	restFactor = 10
	// measureWait is how long a stale claim may keep others from paying.
	measureWait = 10 * time.Second
)

// A diskGuard keeps one disk from filling. It reads the free space, which is cheap, and only when that
// is short measures what each user holds. [disk.Pool] then says who pays.
type diskGuard struct {
	m   *Manager
	dir string
	// scratch and logs say which of the containers' files are on this disk.
	scratch, logs bool
	wake          chan struct{} // a container has arrived
	lastEnough    time.Time     // when the disk was last found not to be short
	lastPaid      string        // the user who last paid since then
}

func (m *Manager) startDiskGuards() {
	together := disk.Same(m.config.Dir, m.config.Logs.Root)
	guards := []*diskGuard{{m: m, dir: m.config.Dir, scratch: true, logs: together, wake: make(chan struct{}, 1)}}
	if !together {
		guards = append(guards, &diskGuard{m: m, dir: m.config.Logs.Root, logs: true, wake: make(chan struct{}, 1)})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.guards = guards
	for _, guard := range guards {
		m.workers.Go(guard.run)
	}
}

func (g *diskGuard) run() {
	g.lastEnough = time.Now()
	for {
		var due <-chan time.Time
		wake := g.wake
		if pause, needed := g.check(); needed {
			due, wake = time.After(pause), nil
		}
		select {
		case <-g.m.attached.Done():
			return
		case <-wake:
			g.lastEnough = time.Now()
		case <-due:
		}
	}
}

// check makes one user pay if the disk is short. It returns when to check again.
// That is not needed if nobody had to pay and no container could write.
func (g *diskGuard) check() (pause time.Duration, needed bool) {
	occupants := g.m.copyOccupants()
	var running []disk.Claim
	for c, o := range occupants {
		running = append(running, g.claimOf(c, o.scratch))
	}
	if pool := g.pool(running); !pool.Short() {
		g.lastEnough, g.lastPaid = time.Now(), ""
		return max(pool.Lasts(maxDiskPause), minDiskPause), len(occupants) > 0
	}
	began := time.Now()
	all := g.survey(occupants)
	if victim, why := g.pool(all.claims).Victim(); victim >= 0 {
		g.lastPaid = all.claims[victim].User
		all.evictions[victim](fmt.Sprintf("the disk of node %s is nearly full, and %s", g.m.config.Node, why))
		return minDiskPause, true
	}
	return min(max(restFactor*time.Since(began), minDiskPause), maxDiskPause), len(occupants) > 0
}

func (m *Manager) copyOccupants() map[*Container]occupant {
	m.mu.Lock()
	defer m.mu.Unlock()
	occupants := make(map[*Container]occupant, len(m.occupants))
	for c, o := range m.occupants {
		occupants[c] = *o
	}
	return occupants
}

func (g *diskGuard) pool(claims []disk.Claim) disk.Pool {
	free, inodes, err := disk.Free(g.dir)
	if err != nil {
		free, inodes = resource.MaxBytes, -1 // The health check reports a disk that fails.
	}
	config := &g.m.config
	return disk.Pool{Free: free, Inodes: inodes, Offered: config.Capacity.Disk, MinFree: config.MinFree, Claims: claims}
}

func (g *diskGuard) claimOf(c *Container, scratch disk.Use) disk.Claim {
	claim := disk.Claim{User: c.user, Running: true}
	if g.scratch {
		claim.Use, claim.Reserved = scratch, c.size.Disk
	}
	return claim
}

// A survey lists the claims on a disk, and beside each the function that removes it.
type survey struct {
	claims    []disk.Claim
	evictions []func(why string)
}

func (s *survey) add(claim disk.Claim, evict func(why string)) {
	s.claims, s.evictions = append(s.claims, claim), append(s.evictions, evict)
}

// survey includes what is already being removed, whose eviction does nothing. So nobody
// lighter pays for room that is about to be free.
func (g *diskGuard) survey(occupants map[*Container]occupant) (s survey) {
	var measuring sync.WaitGroup
	s.claims = make([]disk.Claim, len(occupants))
	for c, o := range occupants {
		claim := &s.claims[len(s.evictions)]
		s.evictions = append(s.evictions, c.evict)
		measuring.Go(func() { *claim = g.measure(c, o) })
	}
	measuring.Wait()
	if g.lastPaid != "" && time.Since(g.lastEnough) < measureWait {
		// Some file systems give the room of a deleted file back only after a while.
		s.add(disk.Claim{User: g.lastPaid, Stale: true}, func(string) {})
	}
	if g.scratch {
		g.addKept(&s)
	}
	if g.logs {
		for user, use := range g.m.config.Sweeper.Ended(g.m.IsLive) {
			s.add(disk.Claim{User: user, Use: use}, func(why string) { g.m.evictLogs(user, why) })
		}
	}
	return s
}

func (g *diskGuard) measure(c *Container, o occupant) disk.Claim {
	live := g.m.IsLive(c.id)
	fresh := true
	if g.scratch && live && !o.evicted {
		o.scratch, fresh = c.measureScratch(o)
		g.m.mu.Lock()
		if current := g.m.occupants[c]; current != nil {
			current.scratch = o.scratch
		}
		g.m.mu.Unlock()
	}
	claim := g.claimOf(c, o.scratch)
	claim.Stale = !fresh && time.Since(g.lastEnough) < measureWait
	if g.logs && live {
		claim.Size += disk.Measure(g.m.config.Logs.Dir(c.id)).Size
	}
	return claim
}

func (g *diskGuard) addKept(s *survey) {
	g.m.mu.Lock()
	defer g.m.mu.Unlock()
	for _, app := range g.m.apps {
		claim := disk.Claim{User: app.user}
		for _, kept := range app.kept {
			claim.Size, claim.Files = claim.Size+kept.Size, claim.Files+kept.Files
		}
		s.add(claim, app.evictKept)
	}
}
