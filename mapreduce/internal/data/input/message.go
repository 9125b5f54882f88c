package input

import mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"

// Pieces returns a split in the form that a task carries.
func (s Split) Pieces() (pieces []*mapreducev1.Piece) {
	for _, p := range s {
		pieces = append(pieces, &mapreducev1.Piece{Path: []byte(p.Path), Start: p.Start, End: p.End, FileSize: p.Size})
	}
	return pieces
}
