package mrtest_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func TestFilesAreAnotherCasesInput(t *testing.T) {
	type sale struct {
		Shop  string     `csv:"shop" parquet:"shop"`
		Price mr.Decimal `csv:"price" parquet:"price"`
	}
	written, err := mrtest.Run(func(job *mr.Job) {
		mr.WriteParquet(mr.ReadCSV[sale](job.Input()), job.Output().PartitionedBy("shop"))
	}, mrtest.Case{Input: mrtest.Text("shop,price\na/b,2\nc,0.125\na/b,1.5\n")})
	names := slices.Sorted(maps.Keys(written.Files))
	if want := []string{"shop=a%2Fb/part-00000.parquet", "shop=c/part-00000.parquet"}; err != nil || !slices.Equal(names, want) {
		t.Fatalf("got the files %q, %v, want %q", names, err, want)
	}
	read, err := mrtest.Run(func(job *mr.Job) {
		mr.WriteCSV(mr.ReadParquet[sale](job.Input()), job.Output())
	}, mrtest.Case{Input: written.Files})
	if want := "shop,price\na/b,2.000\na/b,1.500\nc,0.125\n"; err != nil || read.Output != want {
		t.Errorf("got %q, %v, want %q", read.Output, err, want)
	}
}
