// Program is the job of package types, as a guest.
package main

import (
	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/testdata/types"
)

func main() { mr.Main(types.Job) }
