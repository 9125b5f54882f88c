package parquet

import (
	"errors"
	"fmt"
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// recordsOfMemory is the memory for a file's footer, pages and dictionaries, as a multiple of the longest record.
const recordsOfMemory = 6

// A Section stands for the row groups of a file whose midpoints lie in [Start, End).
type Section struct {
	Path       string
	Size       int64 // of the file
	Start, End int64
	File       io.ReaderAt
}

// A Reader reads one section after another. However a file is cut into sections, they give the same records.
// A fault in a file is a [format.DataError].
type Reader struct {
	Source    abi.Source
	MaxRecord int
	// Skip is offered each row with a value that its field cannot hold, and reports whether to go on without it. It may be nil.
	Skip func(format.BadRecord) (bool, error)
	// Sample, if it is above one, has about one row in so many read.
	Sample int64
	// Tick is called for each block of rows, since conditions may keep Fill from returning for long. It may be nil.
	Tick func()
	// Counts covers all sections so far.
	Counts Counts

	section   Section
	scan      *scan // nil once the section is finished
	assembler assembler
	taken     int     // rows of the block's selection that are records
	passed    int32   // rows of the block that the nested fields are past
	places    rowList // of the latest batch's records
	records   []byte  // on their way to becoming rows
}

// A rowList has rows of a file, by their blocks.
type rowList struct {
	inBlock []int32
	blocks  []listedBlock
}

type listedBlock struct {
	index int   // of its first row in the list
	first int64 // row of the file
}

func (l *rowList) clear() { l.inBlock, l.blocks = l.inBlock[:0], l.blocks[:0] }

func (l *rowList) add(first int64, rows []int32) {
	if n := len(l.blocks); n == 0 || l.blocks[n-1].first != first {
		l.blocks = append(l.blocks, listedBlock{len(l.inBlock), first})
	}
	l.inBlock = append(l.inBlock, rows...)
}

func (l *rowList) at(i int) int64 {
	block := len(l.blocks) - 1
	for l.blocks[block].index > i {
		block--
	}
	return l.blocks[block].first + int64(l.inBlock[i])
}

// Start moves r to the first row of a section.
func (r *Reader) Start(s Section) error {
	r.section, r.scan, r.assembler, r.taken, r.passed = s, nil, assembler{}, 0, 0
	r.places.clear()
	if r.Counts == nil {
		r.Counts = Counts{}
	}
	folders, err := format.FolderValues(r.Source, s.Path)
	if err != nil {
		return err
	}
	file, err := decode.Open(s.File, s.Size, recordsOfMemory*r.MaxRecord)
	if err == nil {
		r.scan = &scan{file: file}
		err = r.bind(folders)
	}
	return r.explain(err)
}

// Fill appends records to batch until it holds size bytes, and returns how
// many. There is at least one, unless the section is finished.
func (r *Reader) Fill(batch []byte, size int) (_ []byte, records int, err error) {
	r.places.clear()
	for r.scan != nil && len(batch) < size && err == nil {
		switch s := r.scan; {
		case len(s.nested) > 0 && int64(r.passed) < s.rows:
			batch, err = r.appendNested(batch, size)
		case r.taken < len(s.selection):
			batch, err = r.appendFlat(batch, size)
		default:
			err = r.advance()
		}
	}
	return batch, len(r.places.inBlock), r.explain(err)
}

// advance moves to the next block, or finishes the section.
func (r *Reader) advance() error {
	if r.Tick != nil {
		r.Tick()
	}
	r.taken, r.passed = 0, 0
	ok, err := r.nextBlock()
	if !ok {
		r.scan = nil
	}
	return err
}

// Offset is about how far into the file r has read.
func (r *Reader) Offset() int64 {
	s := r.scan
	if s == nil {
		return r.section.End
	} else if s.group == nil {
		return r.section.Start
	}
	left := float64(s.groupEnd-s.first) / float64(s.group.Rows)
	return max(s.group.End-int64(left*float64(s.group.End-s.group.Start)), r.section.Start)
}

// Place says where the latest batch starts.
func (r *Reader) Place() string { return r.Locate(0) }

// Locate names the file and row of the latest batch's record i.
func (r *Reader) Locate(i int) string {
	if i < 0 || i >= len(r.places.inBlock) {
		return ""
	}
	return r.locate(r.places.at(i))
}

func (r *Reader) locate(row int64) string { return fmt.Sprintf("%s, row %d", r.section.Path, row+1) }

// reject returns nil if a row of the block is skipped.
func (r *Reader) reject(row int32, problem string) error {
	inFile := r.scan.first + int64(row)
	if r.Skip != nil {
		text := fmt.Append(nil, "row ", inFile+1)
		bad := format.BadRecord{Path: r.section.Path, Offset: r.scan.group.Start, Problem: problem, Text: text}
		if skipped, err := r.Skip(bad); skipped || err != nil {
			return err
		}
	}
	return &format.DataError{Place: r.locate(inFile), Problem: problem}
}

func (r *Reader) longRow(row int32) error {
	problem := fmt.Sprintf("the row is longer than %d bytes, the limit at this --memory", r.MaxRecord)
	return &format.DataError{Place: r.locate(r.scan.first + int64(row)), Problem: problem}
}

// explain adds the file's name to a fault of the file's. Nothing more is read after any error.
func (r *Reader) explain(err error) error {
	if err != nil {
		r.scan = nil
	}
	if problem, ok := errors.AsType[decode.Problem](err); ok {
		return &format.DataError{Place: r.section.Path, Problem: string(problem)}
	}
	return err
}
