package main

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func run(customers string) (mrtest.Result, error) {
	return mrtest.Run(join, mrtest.Case{NamedInputs: map[string]mrtest.Files{
		"customers": mrtest.Text(customers),
		"orders":    {"may.csv": "customer_id,cents\n1,250\n9,5\n", "june.csv": "Item;Cents;Customer ID\ntea;100;1\n"},
	}})
}

func TestJoin(t *testing.T) {
	got, err := run("id,name\n1,\"Lee, Ana\"\n2,Bo\n")
	if want := "id,name,orders,cents\n1,\"Lee, Ana\",2,350\n2,Bo,0,0\n"; got.Output != want {
		t.Errorf("got %q, %v; want %q", got.Output, err, want)
	}
	if want := "id,name,orders,cents\n9,,1,5\n"; got.NamedOutputs["unmatched"] != want {
		t.Errorf("got %q, want %q", got.NamedOutputs, want)
	}
}

func TestACustomerListedTwiceFailsTheJob(t *testing.T) {
	if _, err := run("id,name\n1,Ana\n1,Bo\n"); err == nil || !strings.Contains(err.Error(), "customer 1 is listed 2 times") {
		t.Errorf("got %v", err)
	}
}
