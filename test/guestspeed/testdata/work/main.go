// Work does one kind of work that users' functions often do. It prints the
// nanoseconds that this took, without preparing its input, and a sum of the results.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"regexp"
	"time"
)

// Each of these prepares its input, and returns the work to be timed.
var kinds = map[string]func() func() int{"json": decodeJSON, "regexp": matchLogLines, "map": countKeys}

func main() {
	work := kinds[os.Args[1]]()
	began := time.Now()
	sum := work()
	fmt.Println(time.Since(began).Nanoseconds(), sum)
}

var random = rand.New(rand.NewPCG(1, 2))

func lines(n int, line func() string) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = line()
	}
	return all
}

func decodeJSON() func() int {
	type order struct {
		ID       int
		Customer string
		Price    float64
		Tags     []string
	}
	input := lines(50_000, func() string {
		return fmt.Sprintf(`{"id":%d,"customer":"customer-%d","price":%.2f,"tags":["new","region-%d"]}`,
			random.IntN(1e9), random.IntN(1e5), 1000*random.Float64(), random.IntN(20))
	})
	return func() (sum int) {
		for _, line := range input {
			var o order
			if err := json.Unmarshal([]byte(line), &o); err != nil {
				log.Fatal(err)
			}
			sum += o.ID + len(o.Customer) + int(o.Price) + len(o.Tags)
		}
		return sum
	}
}

func matchLogLines() func() int {
	pattern := regexp.MustCompile(`"(GET|POST) (\S+) HTTP/1\.\d" (\d{3}) (\d+)`)
	input := lines(100_000, func() string {
		return fmt.Sprintf(`10.0.%d.%d - - [02/Jan/2026:15:04:05 +0000] "GET /items/%d HTTP/1.1" 200 %d`,
			random.IntN(256), random.IntN(256), random.IntN(1e6), random.IntN(1e5))
	})
	return func() (sum int) {
		for _, line := range input {
			sum += len(pattern.FindStringSubmatch(line)[2])
		}
		return sum
	}
}

func countKeys() func() int {
	keys := lines(200_000, func() string { return fmt.Sprint("customer-", random.IntN(20_000)) })
	return func() (sum int) {
		counts := map[string]int{}
		for range 20 {
			for _, key := range keys {
				counts[key]++
			}
		}
		for key, count := range counts {
			sum += len(key) * count
		}
		return sum
	}
}
