package input

import (
	"github.com/bobbin-run/bobbin/internal/storage"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// Pieces returns a split in the form that a task carries.
func (s Split) Pieces() (pieces []*mapreducev1.Piece) {
	for _, p := range s {
		v := p.Version
		pieces = append(pieces, &mapreducev1.Piece{
			Path: []byte(p.Path), Start: p.Start, End: p.End, FileSize: p.Size,
			Version: &mapreducev1.FileVersion{
				Id: v.ID, Size: v.Size, Modified: v.Modified, Changed: v.Changed, Tag: []byte(v.Tag), Fingerprint: v.Fingerprint,
			},
		})
	}
	return pieces
}

// SplitOf is the reverse of [Split.Pieces].
func SplitOf(pieces []*mapreducev1.Piece) (split Split) {
	for _, p := range pieces {
		v := p.GetVersion()
		version := storage.Version{
			ID: v.GetId(), Size: v.GetSize(), Modified: v.GetModified(), Changed: v.GetChanged(),
			Tag: string(v.GetTag()), Fingerprint: v.GetFingerprint(),
		}
		split = append(split, Piece{File{Path: string(p.Path), Size: p.FileSize, Version: version}, p.Start, p.End})
	}
	return split
}
