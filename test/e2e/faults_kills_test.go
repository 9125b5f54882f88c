//go:build faults && linux

package e2e

import (
	"flag"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"
)

var (
	kills = flag.Int("kills", 12, "how many random kills to make")
	seed  = flag.Uint64("seed", 0, "chooses the victims and the moments; zero draws one")
)

// A victim is something to kill. Its kill reports false if there is none at the moment.
type victim struct {
	name string
	kill func(a *arena, node *Daemon) bool
}

var victims = []victim{
	{"ResourceManager", func(a *arena, _ *Daemon) bool {
		leader := a.leader()
		leader.Stop(syscall.SIGKILL)
		if len(a.Standbys) > 0 {
			a.leader()
		}
		leader.Start()
		return true
	}},
	{"NodeManager", func(_ *arena, node *Daemon) bool {
		node.Restart(syscall.SIGKILL)
		return true
	}},
	{"node", func(a *arena, node *Daemon) bool {
		a.destroy(node)
		node.Start()
		return true
	}},
	{"master", func(a *arena, _ *Daemon) bool {
		for _, node := range a.Nodes {
			if a.signalAll(node, aMaster, syscall.SIGKILL) {
				return true
			}
		}
		return false
	}},
	{"worker", func(a *arena, node *Daemon) bool { return a.signalAll(node, aWorker, syscall.SIGKILL) }},
}

// TestRandomKills replays the choices of a seed, though not the timing of the processes.
func TestRandomKills(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed %d", *seed)
	t.Run("one manager", func(t *testing.T) {
		t.Parallel()
		newArena(t).hurry().open().killAtRandom(rand.New(rand.NewPCG(*seed, 1)), *kills/2)
	})
	t.Run("two managers", func(t *testing.T) {
		t.Parallel()
		newArena(t, withStandby(t)...).hurry().open().killAtRandom(rand.New(rand.NewPCG(*seed, 2)), *kills-*kills/2)
	})
}

// killAtRandom gives each job up to three kills, of different victims. In every
// other job, the last waits for the commit. Only kills during a job count.
func (a *arena) killAtRandom(random *rand.Rand, kills int) {
	const pause, spread = 15 * time.Millisecond, 900 * time.Millisecond
	made, atCommit := map[string]int{}, 0
	for kills > 0 {
		job := a.submit(pause)
		job.staged("files")
		for turn, choice := range random.Perm(len(victims))[:min(3, kills)] {
			victim, node, delay := victims[choice], a.Nodes[random.IntN(len(a.Nodes))], time.Duration(random.Int64N(int64(spread)))
			committing := turn == 2 && a.jobs%2 == 0
			if committing {
				job.staged("parts")
			} else {
				time.Sleep(delay)
			}
			if job.hasEnded() || !victim.kill(a, node) {
				continue
			}
			a.t.Logf("%s: killed %s (%s), at the commit: %v", job.folder, victim.name, nameOf(node), committing)
			made[victim.name]++
			kills--
			if committing {
				atCommit++
			}
		}
		job.finish()
	}
	a.AwaitNodes(len(a.Nodes))
	Eventually(a.t, "no container is left", func() bool { return Processes(a.sh.Path("cluster/data")) == nil })
	a.t.Logf("%d jobs gave the right output through these kills, %d of them at a commit: %v", a.jobs-1, atCommit, made)
}
