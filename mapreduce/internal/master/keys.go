package master

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/version"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A task's key is a digest of all that can change its result: the job's settings, its stage, and what it reads.
// For a file that is its version. For a map output it is the digest of the records, so a task holds
// whenever those before it write the same as they did, even if they ran again.

// keyFormat is to be raised when tasks come to write something else for the same key.
const keyFormat = 1

func digestOf(values ...any) []byte {
	sum := sha256.New()
	for _, value := range values {
		fmt.Fprintf(sum, "%#v\n", value)
	}
	return sum.Sum(nil)
}

// settingsOf returns a digest of each thing that all tasks see, by its name in words.
func settingsOf(spec job.Spec) map[string][]byte {
	build := version.Read()
	settings := map[string][]byte{
		"the version of Bobbin": digestOf(keyFormat, build.Version, build.Commit),
		"the job's code":        digestOf(spec.Bundle),
		"--compress":            digestOf(spec.Compression),
		"--skip-bad-records":    digestOf(spec.SkipBadRecords),
		"--split-size":          digestOf(spec.SplitSize),
	}
	if spec.Environment != nil {
		settings["the environment"] = digestOf(*spec.Environment)
	}
	for name, value := range spec.Params {
		settings[fmt.Sprintf("the parameter %q", name)] = digestOf(value)
	}
	for _, file := range spec.Files {
		name := fmt.Sprintf("the side file %q", file.Path)
		settings[name] = digestOf(settings[name], file)
	}
	return settings
}

func digestOfAll(settings map[string][]byte) []byte {
	var values []any
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		values = append(values, name, settings[name])
	}
	return digestOf(values...)
}

// versionOf returns what stands for a file's content.
func versionOf(f input.File, listed time.Time) []byte {
	v := *f.Version
	if v.Tag != "" && v.Modified == 0 { // An upload numbers its files anew each time.
		v.ID = 0
	}
	// A store that counts only seconds could change a file again without showing it.
	const coarseTick = 2 * time.Second
	changed := time.Unix(0, max(v.Changed, v.Modified))
	if v.Tag == "" && changed.Nanosecond() == 0 && listed.Sub(changed) < coarseTick {
		return digestOf(listed.UnixNano())
	}
	return digestOf(v)
}

// keyOf takes an attempt that [work.describeTask] has filled in.
func (w *work) keyOf(a *assignment) string {
	r, sum := w.reuse, sha256.New()
	sum.Write(r.settings)
	if a.Stage == planning {
		return hex.EncodeToString(sum.Sum(nil))
	}
	if r.plan == nil {
		text, _ := json.Marshal(w.plan) // It is plain data.
		r.plan = digestOf(string(text))
	}
	s, t := &w.stages[a.Stage], a.task
	fmt.Fprintf(sum, "%x %d %d\n", r.plan, t.Stage, t.Round)
	for _, o := range t.Outputs {
		fmt.Fprintf(sum, "%v %v %v %q %q\n", o.Partitions, o.MaxOverflows, o.SampleSize, o.Bounds, o.Survey)
	}
	partition := everyPartition
	switch s.Source.Format {
	case abi.Shuffle, abi.Joined:
		// Its number is also what keeps two tasks with the same records from drawing the same random numbers.
		fmt.Fprintln(sum, "partition", t.Index, t.Partitions, t.Join.GetLeftOverloaded(), t.Join.GetRightOverloaded())
		if len(t.Join.GetLeftOverloaded())+len(t.Join.GetRightOverloaded()) == 0 { // Otherwise it reads other partitions too.
			partition = a.Index
		}
	case abi.Kept:
		for _, source := range a.sources[t.Source.Start:t.Source.End] {
			fmt.Fprintln(sum, "from", w.stages[source.Stage].results[source.Index].GetMemo().GetKey())
		}
	default:
		for _, piece := range s.splits[a.Index] {
			fmt.Fprintf(sum, "%q %d %d\n", piece.Path, piece.Start, piece.End)
			if piece.Version != nil {
				sum.Write(versionOf(piece.File, r.listed))
			}
		}
	}
	a.addRecords(sum, "source", t.Source, partition)
	a.addRecords(sum, "right", t.Join.GetRight(), partition)
	for _, table := range t.Tables {
		a.addRecords(sum, fmt.Sprint("table ", table.MapOutputs != nil), table.MapOutputs, everyPartition)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// totalKeyOf names what an attempt's unsorted map outputs come to, or those of them that are reused.
// It is empty unless they are several. So the second is the first of an earlier run, if files have only been added.
func (w *work) totalKeyOf(a *assignment, onlyReused bool) string {
	sum, t, count := sha256.New(), a.task, 0
	fmt.Fprintf(sum, "total %x %x %d %d %d\n", w.reuse.settings, w.reuse.plan, t.Stage, t.Index, t.Partitions)
	for i := t.Source.GetStart(); i < t.Source.GetEnd(); i++ {
		if m := t.MapOutputs[i]; m.Unsorted && (m.Node == memo.Node || !onlyReused) {
			addDigest(sum, a.memos[i], a.Index)
			count++
		}
	}
	if count < 2 {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

const everyPartition = -1

// addRecords adds to a key what some of an attempt's map outputs hold.
func (a *assignment) addRecords(sum hash.Hash, role string, outputs *mapreducev1.Span, partition int) {
	fmt.Fprintln(sum, role)
	for _, file := range a.memos[outputs.GetStart():outputs.GetEnd()] {
		addDigest(sum, file, partition)
	}
}

func addDigest(sum hash.Hash, file *mapreducev1.MemoFile, partition int) {
	switch {
	case file == nil: // Its worker could not take its digest.
		fmt.Fprint(sum, rand.Text())
	case partition == everyPartition:
		sum.Write(file.Digests)
	default:
		sum.Write(memo.Segment(file, partition))
	}
}
