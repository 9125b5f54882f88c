package format

import "bytes"

// seekRow moves to the first row that starts at or after the section does.
//
// A line may start a row or go on with a quoted cell, and only the file before
// it can tell which. So this follows both guesses from a little way back. They
// soon agree, or one has a row above the limit, which would fail the job in any
// case. If neither happens it goes further back, at worst to the first row.
func (r *Reader) seekRow(firstRow int64) error {
	start := r.section.Start
	near := max(int64(r.MaxRecord)/256, 1)
	for back := near; ; back *= 4 {
		guesses := []guess{{quoted: false}, {quoted: true}}
		if start-back <= firstRow {
			r.seek(firstRow)
			guesses = guesses[:1]
		} else if err := r.seekLine(start-back, r.end); err != nil {
			return err
		}
		withinRow := func() bool { return len(guesses) == 1 && guesses[0].quoted }
		metQuotes := false
		for r.offset < r.end && (r.offset < start || withinRow()) {
			end, err := r.lineEnd(0)
			if err != nil || r.atEnd() {
				return err
			}
			// Lines without quotation marks leave a guess as it is, so they are taken as one.
			ahead := r.unread[:max(0, min(int64(len(r.unread)), start-r.offset))]
			ahead, _, hasQuotes := bytes.Cut(ahead, []byte{'"'})
			end, metQuotes = max(end, bytes.LastIndexByte(ahead, '\n')), metQuotes || hasQuotes
			guesses = r.follow(guesses, r.unread[:end])
			r.skipLine(end)
		}
		if len(guesses) == 1 || r.offset >= r.end {
			return nil
		}
		if !metQuotes { // then probably only the limit can rule a guess out
			back = max(back, int64(r.MaxRecord)/4+near)
		}
	}
}

// A guess is a state that a file may be in between two lines.
type guess struct {
	quoted bool
	length int // of the open row, as far as it was seen
}

// follow returns the guesses that are still possible after a line.
func (r *Reader) follow(guesses []guess, line []byte) []guess {
	for i := range guesses {
		g := &guesses[i]
		g.quoted = r.table.endsQuoted(line, g.quoted)
		g.length += len(line) + 1
		if !g.quoted {
			g.length = 0
		}
	}
	switch {
	case len(guesses) == 1:
		return guesses
	case guesses[0].length > r.MaxRecord:
		return guesses[1:]
	case guesses[1].length > r.MaxRecord, guesses[0].quoted == guesses[1].quoted:
		return guesses[:1]
	}
	return guesses
}
