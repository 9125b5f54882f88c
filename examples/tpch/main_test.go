package main

import (
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

// Ana and her supplier 1 are in India. Bo is in France, and in another segment.
var tables = map[string]mrtest.Files{
	"region":   mrtest.Text("r_regionkey,r_name\n2,ASIA\n3,EUROPE\n"),
	"nation":   mrtest.Text("n_nationkey,n_name,n_regionkey\n6,FRANCE,3\n8,INDIA,2\n"),
	"supplier": mrtest.Text("s_suppkey,s_nationkey\n1,8\n2,6\n"),
	"customer": mrtest.Text("c_custkey,c_name,c_nationkey,c_mktsegment\n1,Ana,8,BUILDING\n2,Bo,6,MACHINERY\n"),
	"orders": mrtest.Text(`o_orderkey,o_custkey,o_totalprice,o_orderdate,o_orderpriority,o_shippriority
10,1,300.00,1994-02-01,1-URGENT,0
20,2,400.00,1994-03-01,5-LOW,0
`),
	"lineitem": mrtest.Text("l_orderkey,l_suppkey,l_quantity,l_extendedprice,l_discount,l_tax,l_returnflag,l_linestatus," +
		`l_shipdate,l_commitdate,l_receiptdate,l_shipmode
10,1,10,100.00,0.06,0.10,R,F,1994-02-02,1994-02-03,1994-02-04,MAIL
10,2,20,200.00,0.50,0.00,N,O,1995-04-01,1995-04-02,1995-04-03,MAIL
20,2,300,300.00,0.06,0.00,R,F,1994-03-02,1994-03-03,1994-03-04,SHIP
20,2,1,100.00,0.00,0.00,N,O,1998-11-01,1998-11-02,1998-11-03,AIR
`),
}

func TestQueries(t *testing.T) {
	for _, c := range []struct {
		query  string
		tables []string
		want   string
	}{
		{"1", []string{"lineitem"}, "l_returnflag,l_linestatus,sum_qty,sum_base_price,sum_disc_price,sum_charge," +
			"avg_qty,avg_price,avg_disc,count_order\n" +
			"N,O,20,200.00,100.0000,100.000000,20,200,0.5,1\nR,F,310,400.00,376.0000,385.400000,155,200,0.06,2\n"},
		{"3", []string{"customer", "orders", "lineitem"}, "l_orderkey,revenue,o_orderdate,o_shippriority\n10,100.0000,1994-02-01,0\n"},
		{"5", []string{"region", "nation", "supplier", "customer", "orders", "lineitem"}, "n_name,revenue\nINDIA,94.0000\n"},
		{"6", []string{"lineitem"}, "revenue\n6.0000\n"},
		{"12", []string{"orders", "lineitem"}, "l_shipmode,high_line_count,low_line_count\nMAIL,1,0\nSHIP,0,1\n"},
		{"18", []string{"customer", "orders", "lineitem"},
			"c_name,c_custkey,o_orderkey,o_orderdate,o_totalprice,sum(l_quantity)\nBo,2,20,1994-03-01,400.00,301\n"},
	} {
		inputs := map[string]mrtest.Files{}
		for _, name := range c.tables {
			inputs[name] = tables[name]
		}
		got, err := mrtest.Run(tpch, mrtest.Case{NamedInputs: inputs, Params: map[string]string{"query": c.query, "format": "csv"}})
		if err != nil || got.Output != c.want {
			t.Errorf("Q%s: got %v and\n%swant\n%s", c.query, err, got.Output, c.want)
		}
	}
}
