package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// Task 40 holds up its lease, so those behind it give way and run elsewhere.
func TestShortTasksRunOnceEachAndFindNothingOfOneAnother(t *testing.T) {
	t.Parallel()
	const tasks = 200
	const script = `echo "try $BOBBIN_TRY, found '$(ls -A . /tmp | grep left)'"; touch left /tmp/left
		if [ $BOBBIN_INDEX = 40 ]; then sleep 1.5; fi`
	output := NewShell(t).Must("exec", "-n", fmt.Sprint(tasks), "--", "sh", "-c", strings.ReplaceAll(script, "/tmp", "$TMPDIR"))
	for i := range tasks {
		if n := strings.Count(output, fmt.Sprintf("[%d] try 1, found ''\n", i)); n != 1 {
			t.Fatalf("task %d ran cleanly %d times:\n%s", i, n, output)
		}
	}
}
