// Sessions cuts each user's events into sessions, which end after half an hour without
// an event. It writes them as Parquet, in a folder for each day that one starts on in UTC.
//
//	bobbin run ./examples/sessions --input examples/sessions/events.jsonl --output sessions --param gap=30m
package main

import (
	"iter"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

type event struct {
	At   time.Time // first, since a key's values arrive in order
	User struct{ ID *string }
	Page struct {
		Path  string
		Query map[string]string
	}
	Bought []struct {
		Product string
		Price   mr.Decimal
	}
}

type session struct {
	User     string           `parquet:"user"`
	Day      mr.Date          `parquet:"day"`
	Start    time.Time        `parquet:"start,micros"`
	End      time.Time        `parquet:"end,micros"`
	Campaign *string          `parquet:"campaign"` // that brought the user, or null
	Pages    []string         `parquet:"pages"`
	Products map[string]int64 `parquet:"products"` // how many of each were bought
	Spent    mr.Decimal       `parquet:"spent,precision=18,scale=2"`
}

func main() { mr.Main(sessions) }

func sessions(job *mr.Job) {
	gap, err := time.ParseDuration(job.Param("gap", "30m"))
	if err != nil || gap <= 0 {
		panic("--param gap must be a duration, such as 30m")
	}
	signedIn := mr.Filter(mr.ReadJSONLines[event](job.Input()), func(e event) bool { return e.User.ID != nil })
	byUser := mr.KeyBy(signedIn, func(e event) string { return *e.User.ID })
	cut := mr.Reduce(byUser, func(user string, events iter.Seq[event], emit func(string, session)) error {
		var s *session
		for e := range events {
			if s != nil && e.At.Sub(s.End) > gap {
				emit(user, *s)
				s = nil
			}
			if s == nil {
				s = startSession(e)
			}
			s.add(e)
		}
		emit(user, *s)
		return nil
	})
	mr.WriteParquet(mr.Values(cut), job.Output().PartitionedBy("day"))
}

func startSession(first event) *session {
	s := &session{User: *first.User.ID, Day: mr.DateOf(first.At), Start: first.At, Products: map[string]int64{}}
	if campaign, ok := first.Page.Query["campaign"]; ok {
		s.Campaign = &campaign
	}
	return s
}

func (s *session) add(e event) {
	s.End = e.At
	s.Pages = append(s.Pages, e.Page.Path)
	for _, item := range e.Bought {
		s.Products[item.Product]++
		s.Spent = s.Spent.Add(item.Price)
	}
}
