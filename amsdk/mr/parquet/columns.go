package parquet

import (
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// PlainColumns returns fields that read those columns of a file that are not nested, and counts the others.
func PlainColumns(from io.ReaderAt, size int64, maxRecord int) (plain abi.Schema, others int, _ error) {
	file, err := decode.Open(from, size, recordsOfMemory*maxRecord)
	if err != nil {
		return nil, 0, err
	}
	for _, node := range file.Root.Children {
		kind := storedTypeOf(node).kind
		if node.IsGroup || node.Repeated || kind == 0 {
			others++
			continue
		}
		plain = append(plain, abi.Field{Name: node.Name, Path: []abi.Member{{Name: node.Name, Tagged: true}}, Kind: kind, Nullable: true})
	}
	return plain, others, nil
}
