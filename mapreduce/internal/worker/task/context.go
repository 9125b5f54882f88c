package task

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

func (s *session) File() []byte {
	s.checkRunning()
	return []byte(s.source.File())
}

// Count takes names that are "group\x00name", or else in the group "job".
func (s *session) Count(batch []byte) {
	named := &s.result.Counters.Named
	for len(batch) > 0 {
		var key, value []byte
		key, value, batch, _ = abi.CutRecord(batch)
		amount, ok := abi.ParseTotal(value)
		if !ok || len(key) == 0 || len(key) > abi.MaxCounterNameBytes {
			s.check(jobError{fmt.Errorf("the counter %.40q needs a name of 1 to %d bytes, and a value", key, abi.MaxCounterNameBytes)})
		}
		group, name, grouped := strings.Cut(strings.ToValidUTF8(string(key), "\uFFFD"), "\x00")
		if !grouped {
			group, name = "job", group
		}
		i := slices.IndexFunc(*named, func(c *mapreducev1.Counter) bool { return c.Name == name && c.Group == group })
		if i < 0 {
			i = len(*named)
			if i == abi.MaxCounters {
				s.check(jobError{job.ErrTooManyCounters})
			}
			*named = append(*named, &mapreducev1.Counter{Group: group, Name: name})
		}
		counter := (*named)[i]
		total := amount.Plus(abi.Total{Value: counter.Value, Carry: counter.Carry})
		counter.Value, counter.Carry = total.Value, total.Carry
	}
}

// SideFile maps the file, so that only the guest's copy counts as memory in use.
func (s *session) SideFile(name []byte) []byte {
	s.dropSideFile()
	file, err := os.OpenInRoot(s.runner.SideFiles, string(name))
	if errors.Is(err, fs.ErrNotExist) || !fs.ValidPath(string(name)) {
		err = jobError{fmt.Errorf("the job reads the side file %.200q, and was given none of that name: "+
			"send it with --file SRC[:NAME]", name)}
	}
	if file != nil {
		defer file.Close()
	}
	s.check(err)
	info, err := file.Stat()
	s.check(err)
	switch size := resource.Bytes(info.Size()); {
	case !info.Mode().IsRegular():
		s.check(jobError{fmt.Errorf("the side file %q is a folder: name a file in it", name)})
	case size > s.runner.Budget.Guest:
		s.check(jobError{fmt.Errorf("the side file %q has %v, and the job's code has %v of memory: "+
			"raise --memory, or use mr.Join", name, size, s.runner.Budget.Guest)})
	case size > 0:
		s.sideFile, err = unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_PRIVATE)
		s.check(err)
	}
	return s.sideFile
}

func (s *session) dropSideFile() {
	if s.sideFile != nil {
		_ = unix.Munmap(s.sideFile) // fails only for what is not mapped
		s.sideFile = nil
	}
}
