package viewcmd

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestShortIDs(t *testing.T) {
	all := []string{
		"application_1700_0001", "application_1800_0001",
		"application_1800_0007", "application_1800_0017", "application_1800_10007",
	}
	for short, want := range map[string]string{
		"7":                     "application_1800_0007",
		"0017":                  "application_1800_0017",
		"10007":                 "application_1800_10007",
		"700_1":                 "application_1700_0001",
		"application_1800_0001": "application_1800_0001",
		"1":                     "could be application_1700_0001 or application_1800_0001",
		"00_0001":               "could be",
		"8":                     "none",
		"0":                     "none",
		"1700_7":                "none",
	} {
		if got := fmt.Sprint(expandAmong(short, all, errors.New("none"))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", short, got, want)
		}
	}
}

func TestMasterNamesTheLatestThatStarted(t *testing.T) {
	const master = pb.ContainerRole_CONTAINER_ROLE_MASTER
	report := &pb.ApplicationReport{Containers: []*pb.ContainerStatus{
		{Id: "c_2", Role: master, Started: &timestamppb.Timestamp{Seconds: 20}},
		{Id: "c_1", Role: master, Started: &timestamppb.Timestamp{Seconds: 10}},
		{Id: "c_3", Name: "worker", Started: &timestamppb.Timestamp{Seconds: 30}},
		{Id: "c_4", Role: master},
	}}
	if got, err := findContainer(report, "master"); got != "c_2" {
		t.Errorf("got %q, %v", got, err)
	}
}
