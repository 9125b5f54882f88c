package endpoint

import (
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile/awstest"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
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
		"for kind s3":         {"a": {Kind: "hdfs", URL: warehouse.URL, RequesterPays: true}},
		"one of AES256":       {"a": {Kind: "s3", URL: general.URL, Encryption: "SSE-S3"}},
		"needs the encrypt":   {"a": {Kind: "s3", URL: general.URL, KMSKey: "alias/lake"}},
		"who may use it":      {"a": {Kind: "s3", URL: general.URL, AWSProfiles: []AWSProfile{{Name: "etl"}}}},
		"like 027":            {"a": {Kind: "hdfs", URL: warehouse.URL, Umask: "750"}},
		"serves logs":         {"a": listing, "b": listing},
		"serves every bucket": {"a": general, "b": general},
	} {
		if err := set.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOwnersEndpointsComeFromWhatTheyTyped(t *testing.T) {
	awstest.Isolate(t)
	t.Setenv("AWS_REGION", "eu-west-3")
	t.Setenv("HADOOP_USER_NAME", "")
	t.Setenv("BOBBIN_HDFS_DATANODES", "a.invalid, *.b.invalid")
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
	set, err := ForOwner(t.Context(), "ana", urls)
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

func TestAnOwnerGetsTheInstancesRoleOnlyByAsking(t *testing.T) {
	const profiles = `
[profile mine]
aws_access_key_id = id
aws_secret_access_key = hush
[profile keyless]
region = eu-west-3
`
	for variable, lent := range map[string]bool{
		"AWS_REGION=eu-west-3": false, "AWS_DEFAULTS_MODE=auto": false, "AWS_PROFILE=keyless": false,
		"AWS_PROFILE=mine": true, "AWS_EC2_METADATA_DISABLED=false": true,
	} {
		t.Run(variable, func(t *testing.T) {
			aws := awstest.Isolate(t)
			aws.Configure(t, profiles)
			name, value, _ := strings.Cut(variable, "=")
			t.Setenv(name, value)
			set, err := ForOwner(t.Context(), "ana", []storage.URL{parse(t, "s3://bucket")})
			if err != nil || (set["s3"].AWSProfiles != nil) != lent || aws.Metadata.Load() != 0 {
				t.Errorf("got %+v and %v, after %d requests for metadata", set, err, aws.Metadata.Load())
			}
		})
	}
}

func TestSettingsReachTheNodesTransport(t *testing.T) {
	var set Set
	err := config.Decode("endpoints", []byte(`
lake: {kind: s3, url: "https://s3.invalid", encryption: "aws:kms", kms_key: alias/lake, requester_pays: true}
strict: {kind: hdfs, url: "http://a.invalid", umask: 027}
usual: {kind: hdfs, url: "http://b.invalid"}
`), &set)
	if err != nil {
		t.Fatal(err)
	}
	onNode := func(name string) http.RoundTripper {
		transport, err := LoginOf(Login{Name: name, Endpoint: set[name]}.Proto()).Transport(nil)
		if err != nil {
			t.Fatal(err)
		}
		return transport
	}
	if lake := onNode("lake").(s3.Server); lake.Encryption != "aws:kms" || lake.KMSKey != "alias/lake" || !lake.RequesterPays {
		t.Errorf("got %+v", lake)
	}
	for name, want := range map[string]fs.FileMode{"strict": 0o027, "usual": 0o022} {
		if got := onNode(name).(*hdfs.Server).Umask; got != want {
			t.Errorf("%s: got the umask %o", name, got)
		}
	}
}

func TestACredentialIsNeverPrinted(t *testing.T) {
	c := Credential{KeyID: "id", Secret: "hush\n"}
	login := Login{Credential: c}
	text := fmt.Sprintf("%v %+v %#v %s %v", login, login, login, c, c.Check("s3"))
	if strings.Contains(text, "hush") || !strings.Contains(text, "line break") {
		t.Error(text)
	}
}
