package mrtest_test

import (
	"fmt"
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func sumByParity(job *mr.Job) {
	numbers := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(bool, int)) error {
		n, err := strconv.Atoi(line)
		emit(n%2 == 0, n)
		return err
	})
	mr.WriteTSV(mr.Sum(numbers), job.Output())
}

func ExampleRun() {
	result, _ := mrtest.Run(sumByParity, mrtest.Case{Input: mrtest.Text("1\n2\n3\n")})
	fmt.Print(result.Output)

	_, err := mrtest.Run(sumByParity, mrtest.Case{Input: mrtest.Files{"a.txt": "1\n", "b.txt": "2\nthree\n"}})
	fmt.Println(err)
	// Output:
	// false	4
	// true	2
	// stage Map example_test.go:12 failed: strconv.Atoi: parsing "three": invalid syntax
	//   at example_test.go:12
	//   input: b.txt:2 (byte 2)
}
