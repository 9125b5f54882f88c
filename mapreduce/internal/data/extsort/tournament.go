package extsort

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"math/bits"

	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

// A cursor is a run, at its next record.
type cursor struct {
	*segment.Reader
	ended  bool // its current segment has no more
	source io.Closer
	blame  func(error) error
}

func (c *cursor) compare(other *cursor) int {
	return cmp.Or(bytes.Compare(c.Key, other.Key), bytes.Compare(c.Value, other.Value))
}

// A tournament finds the least record of several runs, with one comparison for
// each level of a tree. Its leaves are the runs, and each of its nodes holds the
// loser of the match that was played there.
type tournament struct {
	cursors []*cursor
	// tree has the winner first. The children of node i are 2i and 2i+1, and
	// those past its end stand for the cursors.
	tree []player
}

// A player is a cursor, with enough of its key to settle most matches.
type player struct{ prefix, cursor uint64 }

// start moves every run to the first record of its next segment.
func (t *tournament) start() error {
	n := len(t.cursors)
	t.tree = make([]player, n)
	winners := make([]player, 2*n)
	for i := range t.cursors {
		var err error
		if winners[n+i], err = t.next(uint64(i)); err != nil {
			return err
		}
	}
	for i := n - 1; i > 0; i-- {
		winners[i], t.tree[i] = t.play(winners[2*i], winners[2*i+1])
	}
	if n > 0 {
		t.tree[0] = winners[1]
	}
	return nil
}

// least returns nil at the end of the segment.
func (t *tournament) least() *cursor {
	if len(t.tree) == 0 || t.cursors[t.tree[0].cursor].ended {
		return nil
	}
	return t.cursors[t.tree[0].cursor]
}

// advance drops the least record.
func (t *tournament) advance() error {
	tree := t.tree
	winner, err := t.next(tree[0].cursor)
	for i := (len(tree) + int(winner.cursor)) / 2; i > 0; i /= 2 {
		if other := tree[i]; other.prefix != winner.prefix {
			winner, tree[i] = byPrefix(winner, other)
		} else {
			winner, tree[i] = t.play(winner, other)
		}
	}
	tree[0] = winner
	return err
}

func (t *tournament) next(i uint64) (player, error) {
	c := t.cursors[i]
	ok, err := c.Next()
	c.ended = !ok
	if ok {
		return player{prefixOf(c.Key, 0), i}, nil
	} else if err != nil {
		err = c.blame(err)
	}
	return player{math.MaxUint64, i}, err
}

func (t *tournament) play(a, b player) (winner, loser player) {
	x, y := t.cursors[a.cursor], t.cursors[b.cursor]
	if y.ended || !x.ended && x.compare(y) <= 0 {
		return a, b
	}
	return b, a
}

// byPrefix is play for unequal prefixes. It swaps by a mask, since the processor could not predict a branch here.
func byPrefix(a, b player) (winner, loser player) {
	_, swap := bits.Sub64(b.prefix, a.prefix, 0)
	prefixes, cursors := (a.prefix^b.prefix)&-swap, (a.cursor^b.cursor)&-swap
	return player{a.prefix ^ prefixes, a.cursor ^ cursors}, player{b.prefix ^ prefixes, b.cursor ^ cursors}
}
