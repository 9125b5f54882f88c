package endpoint

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
)

func parse(t *testing.T, text string) storage.URL {
	u, err := storage.ParseURL(text)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

var (
	general   = Endpoint{Kind: "s3", URL: "https://s3.invalid"}
	listing   = Endpoint{Kind: "s3", URL: "https://other.invalid", Buckets: []string{"logs"}}
	warehouse = Endpoint{Kind: "hdfs", URL: "http://nn.invalid:9870", Aliases: []string{"nn.invalid:8020"}}
)

func TestFind(t *testing.T) {
	set := Set{"lake": general, "archive": listing, "warehouse": warehouse}
	for text, want := range map[string]string{
		"s3://logs/x": "archive", "s3a://any": "lake", "s3://warehouse": "lake",
		"hdfs://warehouse/x": "warehouse", "hdfs://nn.invalid:8020": "warehouse", "webhdfs://nn.invalid:9870": "warehouse",
		"hdfs://logs": "", "webhdfs://nn.invalid:22": "",
	} {
		if got, err := set.Find(parse(t, text)); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
	if name, err := (Set{"archive": listing}).Find(parse(t, "s3://any")); err == nil {
		t.Errorf("an unlisted bucket went to %s", name)
	}
}

func TestBadEndpointsAreRefused(t *testing.T) {
	for want, set := range map[string]Set{
		"s3 or hdfs":          {"a": {Kind: "gs", URL: general.URL}},
		"without credentials": {"a": {Kind: "s3", URL: "https://id:secret@s3.invalid"}},
		"want http://":        {"a": {Kind: "hdfs", URL: "hdfs://nn.invalid:8020"}},
		"for kind hdfs":       {"a": {Kind: "s3", URL: general.URL, User: "x"}},
		"PEM":                 {"a": {Kind: "s3", URL: general.URL, CA: "ca.pem"}},
		"name alone":          {"a": {Kind: "s3", URL: general.URL, Buckets: []string{"logs/2026"}}},
		"*.DOMAIN":            {"a": {Kind: "hdfs", URL: warehouse.URL, DataNodes: []string{"*"}}},
		"serves logs":         {"a": listing, "b": listing},
		"serves every bucket": {"a": general, "b": general},
	} {
		if err := set.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOwnersEndpointsComeFromWhatTheyTyped(t *testing.T) {
	env := map[string]string{"AWS_REGION": "eu-west-3", "BOBBIN_HDFS_DATANODES": "a.invalid, *.b.invalid"}
	want := map[string]string{
		"s3://bucket":                 "https://s3.eu-west-3.amazonaws.com",
		"hdfs://nn.invalid":           "http://nn.invalid:9870",
		"hdfs://nn.invalid:8020/x":    "http://nn.invalid:9870",
		"webhdfs://nn.invalid:9000/x": "http://nn.invalid:9000",
		"swebhdfs://safe.invalid/x":   "https://safe.invalid:9871",
	}
	var urls []storage.URL
	for text := range want {
		urls = append(urls, parse(t, text))
	}
	set, err := ForOwner(func(name string) string { return env[name] }, "ana", urls)
	if err == nil {
		err = set.Validate()
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, u := range urls {
		name, _ := set.Find(u)
		if e := set[name]; e.URL != want[u.String()] || e.Kind == "hdfs" && (e.User != "ana" || len(e.DataNodes) != 2) {
			t.Errorf("%s: got %+v", u, e)
		}
	}
}

func TestACredentialIsNeverPrinted(t *testing.T) {
	c := Credential{KeyID: "id", Secret: "hush\n"}
	login := Login{Credential: c}
	if text := fmt.Sprintf("%v %+v %#v %s %v", login, login, login, c, c.Check("s3")); strings.Contains(text, "hush") || !strings.Contains(text, "line break") {
		t.Error(text)
	}
}
