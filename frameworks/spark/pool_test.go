package spark

import (
	"encoding/json"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk"
)

func TestAWarningHasSparkDecommissionThatExecutor(t *testing.T) {
	p := newPool(nil, "")
	p.executors = map[string]*executor{"spared": {number: 1}, "warned": {number: 2}}
	driver, master := net.Pipe()
	p.driver = master
	go func() {
		defer master.Close()
		for _, warning := range []amsdk.PreemptionWarning{{Container: "spared"}, {Container: "warned", Deadline: time.Now()}} {
			if err := p.handle(t.Context(), warning); err != nil {
				t.Error(err)
			}
		}
	}()
	var told []string
	for decoder := json.NewDecoder(driver); decoder.More(); {
		var m message
		if err := decoder.Decode(&m); err != nil {
			t.Fatal(err)
		}
		told = append(told, m.Op+" "+m.ID)
	}
	if !slices.Equal(told, []string{"leave 2"}) || !slices.Equal(p.staying(), []string{"spared"}) {
		t.Errorf("the driver was told %q, and %q stay", told, p.staying())
	}
}
