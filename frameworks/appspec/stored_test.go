package appspec

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk"
)

// A plan lies in the ResourceManager's state for as long as its application runs.
func TestAPlanOfVersion2IsRead(t *testing.T) {
	data, err := os.ReadFile("testdata/format2/plan.json")
	if err != nil {
		t.Fatal(err)
	}
	var p plan
	if err := json.Unmarshal(data, &p); err != nil || p.Version != 2 {
		t.Fatalf("version %d, %v", p.Version, err)
	}
	var got []string
	for _, s := range p.Groups {
		var launch amsdk.Launch
		if err := proto.Unmarshal(s.Launch, &launch); err != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprintf("%s %v x%d %d/%d %v retries=%d gang=%t label=%s after=%v service=%t",
			s.Name, launch.GetNative().GetArgv(), s.Instances,
			s.Resource.GetMemoryBytes(), s.Resource.GetMillicores(), s.Timeout, s.Retries, s.Gang, s.Label, s.After, s.Service))
	}
	want := []string{
		"web [serve] x1 67108864/500 0s retries=0 gang=false label= after=[] service=true",
		"crunch [crunch --fast] x4 67108864/500 1m0s retries=2 gang=true label=gpu after=[web] service=false",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
