package yarnimport

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// amountFirst matches one resource in the older form, "1024 mb" or "4vcores".
var amountFirst = regexp.MustCompile(`(?i)([0-9.]+)\s*(mb|vcores)`)

// parseResources reads "1024 mb, 4 vcores", "memory-mb=1024, vcores=4" or
// "[memory=1Gi,vcores=4,yarn.io/gpu=1]".
func parseResources(value string) (queues.Limit, error) {
	var limit queues.Limit
	if strings.Contains(value, "%") {
		return limit, errors.New("a percentage of the cluster must be written as an amount, like {memory: 64GiB, cpu: 32}")
	}
	value = amountFirst.ReplaceAllString(strings.Trim(value, "[] \t\r\n"), "$2=$1,")
	for _, item := range splitList(value) {
		name, amount, _ := strings.Cut(item, "=")
		name, amount = strings.TrimSpace(name), strings.TrimSpace(amount)
		var err error
		switch strings.ToLower(name) {
		case "mb", "memory", "memory-mb":
			if strings.Trim(amount, "0123456789.") == "" {
				amount += "MiB"
			}
			limit.Memory = new(resource.Bytes)
			err = limit.Memory.Set(amount)
		case "vcores":
			limit.CPU = new(resource.CPU)
			err = limit.CPU.Set(amount)
		default:
			if limit.Named == nil {
				limit.Named = map[string]int64{}
			}
			limit.Named[strings.TrimPrefix(name, "yarn.io/")], err = strconv.ParseInt(amount, 10, 64)
		}
		if err != nil {
			return limit, fmt.Errorf("%.40q is not an amount of a resource", item)
		}
	}
	if limit.IsZero() {
		return limit, errors.New("it names no resource")
	}
	return limit, nil
}

// setMax sets a queue's maximum. Where YARN counts only memory, files often say
// 0 vcores, which here would let nothing run.
func (r *Result) setMax(q *queues.Queue, s setting) (err error) {
	if q.Max, err = parseResources(s.value); err != nil {
		return err
	}
	zeroCores := q.Max.CPU != nil && *q.Max.CPU == 0
	if zeroCores && q.Max.Memory != nil && *q.Max.Memory > 0 {
		q.Max.CPU = nil
		r.note(s, "0 vcores is taken to mean no limit on CPU")
	}
	return nil
}
