// Tables copies one of the tables of samples.py, which --param table=NAME chooses, between the
// formats of --param from= and to=. It partitions by the columns in --param by=.
package main

import (
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() {
	mr.Main(func(job *mr.Job) {
		switch job.Param("table", "") {
		case "types":
			write(job, read[types](job))
		case "nanos":
			write(job, read[nanos](job))
		case "bulk":
			write(job, read[bulk](job))
		case "keys":
			write(job, read[keys](job))
		}
	})
}

func read[T any](job *mr.Job) mr.Dataset[T] {
	switch job.Param("from", "parquet") {
	case "csv":
		return mr.ReadCSV[T](job.Input())
	case "json":
		return mr.ReadJSONLines[T](job.Input())
	}
	return mr.ReadParquet[T](job.Input())
}

func write[T any](job *mr.Job, rows mr.Dataset[T]) {
	output := job.Output()
	if columns := job.Param("by", ""); columns != "" {
		output = output.PartitionedBy(strings.Split(columns, ",")...)
	}
	switch job.Param("to", "parquet") {
	case "csv":
		mr.WriteCSV(rows, output)
	case "json":
		mr.WriteJSONLines(rows, output)
	default:
		mr.WriteParquet(rows, output)
	}
}

type point struct {
	X    int32    `parquet:"x" json:"x"`
	Tags []string `parquet:"tags" json:"tags"`
}

// JSON leaves out the columns that it cannot hold.
type types struct {
	ID     int64      `parquet:"id" json:"id"`
	Flag   *bool      `parquet:"flag" json:"flag"`
	I8     *int8      `parquet:"i8" json:"i8"`
	I16    *int16     `parquet:"i16" json:"i16"`
	I32    *int32     `parquet:"i32" json:"i32"`
	I64    *int64     `parquet:"i64" json:"i64"`
	U8     *uint8     `parquet:"u8" json:"u8"`
	U16    *uint16    `parquet:"u16" json:"u16"`
	U32    *uint32    `parquet:"u32" json:"u32"`
	U64    *uint64    `parquet:"u64" json:"u64"`
	F32    *float32   `parquet:"f32" json:"f32"`
	F64    *float64   `parquet:"f64" json:"f64"`
	Odd    float64    `parquet:"odd" json:"-"`
	Text   *string    `parquet:"text" json:"text"`
	Blob   []byte     `parquet:"blob" json:"-"`
	Fixed  *[3]byte   `parquet:"fixed" json:"-"`
	Day    *mr.Date   `parquet:"day" json:"day"`
	At     *time.Time `parquet:"at" json:"at"`
	Coarse *time.Time `parquet:"coarse,millis" json:"coarse"`

	Short *mr.Decimal `parquet:"short,precision=9,scale=2" json:"short"`
	Long  *mr.Decimal `parquet:"long,precision=18,scale=0" json:"long"`
	Wide  *mr.Decimal `parquet:"wide" json:"wide"`

	Grid   [][]*int32               `parquet:"grid" json:"grid"`
	Prices map[string][]*mr.Decimal `parquet:"prices" json:"prices"`
	Names  map[int32]*point         `parquet:"names" json:"names"`
	Path   []*point                 `parquet:"path" json:"path"`
	Origin point                    `parquet:"origin" json:"origin"`
	Target *point                   `parquet:"target" json:"target"`
}

type nanos struct {
	ID int64      `parquet:"id"`
	At *time.Time `parquet:"at"`
}

type bulk struct {
	ID      int64      `parquet:"id"`
	Few     *string    `parquet:"few"`
	Growing string     `parquet:"growing"`
	Late    *int32     `parquet:"late"`
	Never   *string    `parquet:"never"`
	Flag    bool       `parquet:"flag"`
	Amount  mr.Decimal `parquet:"amount"`
	Path    []*point   `parquet:"path"`
}

type keys struct {
	ID   int64    `parquet:"id" csv:"id" json:"id"`
	Note string   `parquet:"note" csv:"note" json:"note"`
	Name *string  `parquet:"name" csv:"name" json:"name"`
	Day  *mr.Date `parquet:"day" csv:"day" json:"day"`
}
