// Flow prints the results of each way in which Go leaves a function and comes back.
package main

import (
	"fmt"
	"iter"
	"runtime"
	"time"
)

func main() {
	fmt.Println("nested", nested(40))
	fmt.Println("tangled", tangled(1000, false), tangled(1000, true))
	fmt.Println("deep", deep(20_000))
	fmt.Println("recovered", recovered(0), recovered(3), recovered(9))
	fmt.Println("rescued", rescued())
	fmt.Println("channels", channels(100))
	fmt.Println("pulled", pulled(50))
	fmt.Println("collected", collected(100_000))
	_, _, line, _ := runtime.Caller(0)
	fmt.Println("line", line)
}

// nested is switched out in the middle of three loops.
func nested(n int) (sum int) {
outer:
	for i := range n {
		for j := range n {
			for k := j; k < n; k += i + 1 {
				switch {
				case (i+j+k)%31 == 0:
					runtime.Gosched()
				case k == 37:
					continue outer
				case sum > 1<<20:
					break outer
				}
				sum += i*j ^ k
			}
		}
	}
	return sum
}

// tangled has a loop with two ways in, which holds another.
func tangled(n int, sideways bool) (sum int) {
	if sideways {
		goto third
	}
first:
	sum += n
second:
	if n--; n%7 == 0 {
		runtime.Gosched()
	}
third:
	if sum ^= n; n%3 != 0 {
		goto second
	} else if n > 0 {
		goto first
	}
	return sum
}

// deep grows its stack many times.
func deep(n int) int {
	var frame [16]int
	for i := range frame {
		frame[i] = n + i
	}
	if n == 0 {
		return 0
	}
	return deep(n-1) + frame[n%len(frame)]
}

// recovered defers in a loop, which makes the runtime come back for them.
func recovered(index int) (result string) {
	for i := range 3 {
		defer func() { result += fmt.Sprint(i, recover(), ";") }()
	}
	var missing *int
	return fmt.Sprint(*[]*int{&index, 3: missing}[index])
}

// rescued never returns but by way of its panic.
func rescued() (result any) {
	defer func() { result = recover() }()
	var timer *time.Timer
	return timer.Stop()
}

func channels(n int) (sum int) {
	odd, even := make(chan int), make(chan int)
	go func() {
		defer close(odd)
		for i := range n {
			[]chan int{even, odd}[i%2] <- i
		}
		runtime.Goexit()
	}()
	for {
		select {
		case i := <-even:
			sum = sum*3%1009 + i
		case i, ok := <-odd:
			if !ok {
				return sum
			}
			sum += i
		}
	}
}

func pulled(n int) (last int) {
	next, stop := iter.Pull(func(yield func(int) bool) {
		for a, b := 0, 1; yield(a); {
			a, b = b, a+b
		}
	})
	defer stop()
	for range n {
		last, _ = next()
	}
	return last
}

// collected writes pointers while the collector runs.
func collected(n int) (sum int) {
	type link struct {
		next  *link
		value []int
	}
	var lists [64]*link
	for i := range n {
		if lists[i%64] = (&link{lists[i%64], make([]int, 1+i%50)}); i%1000 == 0 {
			lists[i/1000%64] = nil
		}
	}
	for _, l := range lists {
		for ; l != nil; l = l.next {
			sum += len(l.value)
		}
	}
	return sum
}
