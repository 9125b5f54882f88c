package viewcmd

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// shortID matches what may stand for an id: its last number, like 7, or more of its end, like 600000_0007.
var shortID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[0-9]{1,18}(_[0-9]{1,18}){0,3}$`)
})

// abbreviates reports whether short is id or stands for it. The last number may lack its zeros.
func abbreviates(short, id string) bool {
	split := func(s string) (string, string) {
		i := strings.LastIndexByte(s, '_') + 1
		return s[:i], strings.TrimLeft(s[i:], "0")
	}
	end, number := split(short)
	start, whole := split(id)
	return number == whole && strings.HasSuffix(start, end)
}

// theOne returns the only one of matches.
func theOne(short string, matches []string, ifNone error) (string, error) {
	const shown = 5
	switch {
	case len(matches) == 0:
		return "", ifNone
	case len(matches) > shown:
		matches = append(matches[:shown:shown], human.Count(len(matches)-shown, "other"))
		fallthrough
	case len(matches) > 1:
		return "", fmt.Errorf("%q could be %s: give more of the id's end", short, strings.Join(matches, " or "))
	}
	return matches[0], nil
}

func expandAmong(short string, all []string, ifNone error) (string, error) {
	return theOne(short, slices.DeleteFunc(slices.Clone(all), func(id string) bool { return !abbreviates(short, id) }), ifNone)
}

// expandOnCluster needs only one application, since a cluster's ids differ only in their numbers.
func expandOnCluster(ctx context.Context, c *client.Client, short string) (string, error) {
	page, err := c.Service.ListApplications(ctx, &pb.ListApplicationsRequest{Limit: 1})
	if err != nil {
		return "", err
	}
	var candidates []string
	for _, report := range page.Reports {
		id, _ := ids.ParseApplication(report.Id)
		id.Number, _ = strconv.ParseInt(short[strings.LastIndexByte(short, '_')+1:], 10, 64)
		candidates = append(candidates, id.String())
	}
	return expandAmong(short, candidates, fmt.Errorf("there is no application %q that you may view", short))
}

// findContainer takes a container's id, a short one, or its name. Unless a task has that name,
// "master" is the latest master that has started.
func findContainer(report *pb.ApplicationReport, short string) (string, error) {
	var matches []string
	var master *pb.ContainerStatus
	for _, c := range report.Containers {
		isMaster := c.Role == pb.ContainerRole_CONTAINER_ROLE_MASTER
		if isMaster && (master == nil || c.Started.AsTime().After(master.Started.AsTime())) {
			master = c
		}
		if c.Name == short || abbreviates(short, c.Id) {
			matches = append(matches, c.Id)
		}
	}
	if short == "master" && master != nil && len(matches) == 0 {
		return master.Id, nil
	}
	return theOne(short, matches, fmt.Errorf("%s has no container %s: `bobbin app status` lists them", report.Id, short))
}
