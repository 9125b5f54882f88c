package queries

import (
	"path/filepath"
	"strings"
)

// A Table is a Parquet or a CSV file.
type Table struct{ Name, Path string }

// IsCSV reports whether the table needs its [Table.Columns] to be read.
func (t Table) IsCSV() bool { return filepath.Ext(t.Path) == ".csv" }

// Columns returns the names and types of the columns, on one line, as CREATE TABLE takes them.
// They spare an engine its guess at the types of a CSV file, which takes time and makes floats of the decimals.
func (t Table) Columns() string { return strings.Join(strings.Fields(csvColumns[t.Name]), " ") }

var csvColumns = map[string]string{
	"edges":  "source BIGINT, target BIGINT",
	"region": "r_regionkey BIGINT, r_name STRING, r_comment STRING",
	"nation": "n_nationkey BIGINT, n_name STRING, n_regionkey BIGINT, n_comment STRING",
	"supplier": `s_suppkey BIGINT, s_name STRING, s_address STRING, s_nationkey BIGINT, s_phone STRING,
		s_acctbal DECIMAL(15, 2), s_comment STRING`,
	"customer": `c_custkey BIGINT, c_name STRING, c_address STRING, c_nationkey BIGINT, c_phone STRING,
		c_acctbal DECIMAL(15, 2), c_mktsegment STRING, c_comment STRING`,
	"orders": `o_orderkey BIGINT, o_custkey BIGINT, o_orderstatus STRING, o_totalprice DECIMAL(15, 2), o_orderdate DATE,
		o_orderpriority STRING, o_clerk STRING, o_shippriority INTEGER, o_comment STRING`,
	"lineitem": `l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber INTEGER, l_quantity DECIMAL(15, 2),
		l_extendedprice DECIMAL(15, 2), l_discount DECIMAL(15, 2), l_tax DECIMAL(15, 2), l_returnflag STRING,
		l_linestatus STRING, l_shipdate DATE, l_commitdate DATE, l_receiptdate DATE, l_shipinstruct STRING,
		l_shipmode STRING, l_comment STRING`,
}
