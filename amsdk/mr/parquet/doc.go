// Package parquet turns Apache Parquet files into batches of records. Package writer does the reverse.
// Both run in the host and in package mrtest, never in a guest, and open no file.
//
// Reading has three steps. Package decode takes levels and values off the pages. A scan converts a block of
// them to the fields' kinds, and selects the rows that meet the conditions. Only those rows are then encoded.
//
// It is built on the parts of parquet-go/parquet-go: its packages format and
// encoding/*, and parquet-go/bitpack. The alternative was apache/arrow-go. These figures are for
// the lowest-level reader of each, on TPC-H's lineitem. Arrow's cannot leave values in their dictionary.
//
//	                                    parquet-go 0.34   arrow-go 18.9
//	a decimal of few values, ns               1                 4
//	a date, ns                                3                12
//	an integer key, ns                       10                23
//	a text of few values, ns                  1                47
//	a text of 27 bytes, ns                  114               232
//	package initialisers allocate, KB       149               728
//	a program that reads a file, MB          12                37
//	a page of 400 MiB in a small file   takes 554 MiB     is refused
//	Hadoop's LZ4                            is read       is refused
//
// The root package of parquet-go stays out, because it unpacks a page of any size, and would
// bring protobuf and a geometry library into every job's tests.
package parquet
