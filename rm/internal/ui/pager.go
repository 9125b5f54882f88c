package ui

import (
	"math"
	"strconv"
)

// pageRows is the length of a page of queues, nodes, tasks or containers.
const pageRows = 100

// A pager is a place in a list of known length, named by the parameter "offset".
type pager struct{ Offset, Total int }

func (p pager) First() int { return p.Offset + 1 }
func (p pager) Last() int  { return min(p.Offset+pageRows, p.Total) }

// Previous and Next return offsets, or "" at either end.
func (p pager) Previous() string {
	if p.Offset == 0 {
		return ""
	}
	return strconv.Itoa(max(0, min(p.Offset, p.Total)-pageRows))
}

func (p pager) Next() string {
	if p.Last() == p.Total {
		return ""
	}
	return strconv.Itoa(p.Last())
}

func (v *visit) offset() (int, error) {
	offset, err := v.number("offset", 0)
	return int(min(offset, math.MaxInt32)), err
}

// paged returns the part of a list that the page's address asks for, and sets p to match.
func paged[T any](v *visit, list []T, p *pager) ([]T, error) {
	offset, err := v.offset()
	*p = pager{offset, len(list)}
	if offset >= len(list) { // the list has shrunk
		p.Offset = max(0, len(list)-1) / pageRows * pageRows
	}
	return list[p.Offset:p.Last()], err
}
