// Package parquet turns Apache Parquet files into batches of records, and batches into files.
// It runs in the host and in package mrtest, never in a guest, and opens no file.
//
// It is built on the parts of parquet-go/parquet-go: its packages format, encoding/thrift and
// encoding/*, and parquet-go/bitpack. That library's root package stays out, because it unpacks
// a page of any size, and would bring protobuf and a geometry library into every job's tests.
package parquet
