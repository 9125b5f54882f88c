package task

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// stageSeed returns the seed of a task in one of the plan's stages.
func stageSeed(t *mapreducev1.Task, plan abi.Plan) [32]byte {
	if len(t.Secret) == 0 {
		return level0Seed(plan.Stages[t.Stage].Source, t.Index)
	}
	return seedOf(t, seedStage(plan, int(t.Stage)))
}

// level0Seed is the seed that a worker of feature level 0 uses. A master of that level sends no
// secret, and during an upgrade it has workers of both levels. Two stages that repeat the same
// steps must draw the same numbers on either, or a random split would lose and double records.
func level0Seed(s abi.Source, index int32) (seed [32]byte) {
	source := crc32.ChecksumIEEE(fmt.Append(nil, s.Format, s.From, s.Input, s.Size))
	binary.LittleEndian.PutUint64(seed[:], uint64(source)<<32|uint64(index))
	return seed
}

// seedOf returns the seed of a task's random numbers. Nobody can predict it
// without the application's secret. It is the same in every attempt, so that a
// map that runs again usually writes the same, and its readers need not start over.
func seedOf(t *mapreducev1.Task, stage int) [32]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%x %d %d %d", t.Secret, stage, t.Round, t.Index))
}

// seedStage returns the stage whose random numbers stage i draws. That is i
// itself, unless the plan has several stages run the same steps on one source.
// Those must agree, so they all draw the numbers of the first.
func seedStage(plan abi.Plan, i int) int {
	own := plan.Stages[i].Source
	sameSource := func(s abi.Stage) bool {
		other := s.Source
		return other.Format == own.Format && other.Input == own.Input && other.Size == own.Size && slices.Equal(other.From, own.From)
	}
	repeats := func(s abi.Stage) bool { return s.Repeats && s.Sink.Format != abi.Sample && sameSource(s) }
	if slices.ContainsFunc(plan.Stages, repeats) {
		return slices.IndexFunc(plan.Stages, sameSource)
	}
	return i
}
