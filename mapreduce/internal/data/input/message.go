package input

import (
	"github.com/bobbin-run/bobbin/internal/storage"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// Pieces returns a split in the form that a task carries.
func (s Split) Pieces() (pieces []*mapreducev1.Piece) {
	for _, p := range s {
		piece := &mapreducev1.Piece{Path: []byte(p.Path), Start: p.Start, End: p.End, FileSize: p.Size}
		if v := p.Version; v != nil {
			piece.Version = &mapreducev1.FileVersion{
				Id: v.ID, Size: v.Size, Modified: v.Modified, Changed: v.Changed, Tag: []byte(v.Tag), Fingerprint: v.Fingerprint,
			}
		}
		pieces = append(pieces, piece)
	}
	return pieces
}

// SplitOf is the reverse of [Split.Pieces].
func SplitOf(pieces []*mapreducev1.Piece) (split Split) {
	for _, p := range pieces {
		file := File{Path: string(p.Path), Size: p.FileSize}
		if v := p.Version; v != nil {
			file.Version = &storage.Version{
				ID: v.Id, Size: v.Size, Modified: v.Modified, Changed: v.Changed, Tag: string(v.Tag), Fingerprint: v.Fingerprint,
			}
		}
		split = append(split, Piece{file, p.Start, p.End})
	}
	return split
}
