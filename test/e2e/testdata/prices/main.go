// Prices copies a table with a column of floats. The parameter decimal=comma names its decimal mark.
package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

type price struct {
	Item  string
	Price float64
}

func main() {
	mr.Main(func(job *mr.Job) {
		in := job.Input()
		if job.Param("decimal", "") == "comma" {
			in = in.WithDecimalComma()
		}
		mr.WriteTSV(mr.ReadCSV[price](in), job.Output())
	})
}
