package pid1

import (
	"strings"
	"testing"
)

func TestOnlyAWholeLogHasTheSizeOfItsStream(t *testing.T) {
	const limit = 10
	for size := range 300 {
		var file strings.Builder
		stream := strings.Repeat("x", size)
		log := cappedLog{file: &file, limit: limit}
		log.copyFrom(strings.NewReader(stream))
		whole := file.String() == stream
		if log.total != int64(size) || whole != (size <= limit) || whole != (file.Len() == size) {
			t.Errorf("a stream of %d bytes was counted as %d, and stored as %q", size, log.total, file.String())
		}
	}
}
