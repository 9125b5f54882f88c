package format

import (
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func TestALaterHeaderInAnotherSpellingIsAHeader(t *testing.T) {
	for _, header := range []string{`"OrderID","Item","Price"`, "order_id,item,price", "\ufeff\"OrderID\",Item,Price"} {
		text := "OrderID,Item,Price\n1,p,2\n" + header + "\n3,q,4\n"
		checkEverySplit(t, reader(abi.CSV, sale, abi.Dialect{}), text, `{1, "p", 2}`, `{3, "q", 4}`)
	}
	for _, header := range []string{`"a","b"`, "A,B"} {
		text := "a,b\nx,y\n" + header + "\nz,w\n"
		checkEverySplitFails(t, reader(abi.CSV, twoStrings, abi.Dialect{}), text, "WithRepeatedHeaders()")
		checkEverySplit(t, reader(abi.CSV, twoStrings, abi.Dialect{ManyHeaders: true}), text, `{"x", "y"}`, `{"z", "w"}`)
	}
	checkEverySplit(t, reader(abi.CSV, twoStrings, abi.Dialect{}), "a,b\na,a\n\"b\",a\n", `{"a", "a"}`, `{"b", "a"}`)
	checkEverySplit(t, reader(abi.CSV, twoStrings[:1], abi.Dialect{}), "a\nA\n", `"A"`)
}

func TestALaterHeaderWithOtherColumnsIsNeverSkipped(t *testing.T) {
	for _, c := range []struct {
		columns abi.Schema
		text    string
	}{
		{sale, "OrderID,Item,Price\n1,p,2\nPrice,Item,OrderID\n4,q,3\n"},
		{sale, "OrderID,Item,Price\n1,p,2\nOrderID,Item,Price,Note\n3,q,4,n\n"},
		{twoStrings, "a,b\nx,y\nb,a\nw,z\n"},
		{twoStrings, "a,b\nx,y\n\ufeffb,a\nw,z\n"},
		{twoStrings[:1], "a,b\nx,y\nb,a\nw,z\n"},
	} {
		r := reader(abi.CSV, c.columns, abi.Dialect{ManyHeaders: true})
		skipping(r)
		checkEverySplitFails(t, r, c.text, "a header whose columns differ from those of the first")
	}
	checkEverySplit(t, reader(abi.CSV, twoStrings, abi.Dialect{OneHeader: true}), "a,b\nb,a\n", `{"b", "a"}`)
}

func TestTheByteOrderMarksOfJoinedFilesAreNoData(t *testing.T) {
	checkEverySplit(t, reader(abi.Lines, nil, abi.Dialect{}), "\ufeffa\n\ufeffb\n", `"a"`, `"b"`)
	r := reader(abi.CSV, twoStrings, abi.Dialect{NoHeader: true})
	checkEverySplit(t, r, "\ufeffx,y\n\ufeffz,w\n\ufeff\"p\nq\",r\n\ufeff", `{"x", "y"}`, `{"z", "w"}`, `{"p\nq", "r"}`)
}
