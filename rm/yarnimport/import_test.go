package yarnimport

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/rm/queues"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

var samples = []string{"testdata/capacity-scheduler", "testdata/fair-scheduler"}

func read(tb testing.TB, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// render returns the YAML with the notes as comments, having checked that it loads.
func render(t *testing.T, r *Result) string {
	text, err := r.YAML()
	if err != nil {
		t.Fatal(err)
	}
	var back struct{ Scheduler queues.Config }
	if err := config.Decode("output", text, &back); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	if err := back.Scheduler.Validate(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	for _, n := range r.Notes {
		text = fmt.Appendf(text, "# %d: %s=%s: %s\n", n.Line, strings.TrimPrefix(n.Setting, prefix), n.Value, n.Reason)
	}
	return string(text)
}

func TestSamples(t *testing.T) {
	for _, sample := range samples {
		text := read(t, sample+".xml")
		encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
		utf16, _ := encoder.String(strings.Replace(text, "?>", ` encoding="UTF-16"?>`, 1))
		for form, data := range map[string]string{
			"plain":   text,
			"Windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
			"UTF-16":  utf16,
			"Latin-1": strings.Replace(text, "?>", " encoding=\"ISO-8859-1\"?><!-- caf\xe9 -->", 1),
		} {
			r, err := Import(sample, []byte(data))
			if err != nil {
				t.Fatalf("%s: %v", form, err)
			}
			got := render(t, r)
			if *update {
				if err := os.WriteFile(sample+".yaml", []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(read(t, sample+".yaml"), got); diff != "" {
				t.Errorf("%s, %s (-want +got):\n%s", sample, form, diff)
			}
		}
	}
}

func properties(pairs ...string) string {
	text := "<configuration>"
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		text += fmt.Sprintf("<property><name>%s%s</name><value>%s</value></property>", prefix, name, value)
	}
	return text + "</configuration>"
}

// withVariable is a file with one queue that has an ACL, and a property of the operator's own.
func withVariable(name, value, acl string) string {
	own := fmt.Sprintf("<configuration><property><name>%s</name><value>%s</value></property>", name, value)
	return strings.Replace(properties("root.queues=a", "x=bo", "root.a.acl_submit_applications="+acl), "<configuration>", own, 1)
}

func TestCases(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{
			properties("root.queues=a,b", "root.a.capacity=[memory=3Gi,vcores=1]", "root.b.capacity=[memory=1024]"),
			"became 75 percent",
		},
		{
			properties("root.queues=a", "root.a.capacity=100", "root.a.maximum-capacity=50"),
			"not carried over: max_capacity is below",
		},
		{properties("root.queues=a", "queue-mappings=g:x:a", "queue-mappings-override.enable=true"), "override: true"},
		{properties("root.queues=a", "root.a.acl_administer_queue=*"), "any user can kill"},
		{properties("root.queues=a b"), "not a queue name"},
		{properties("root.queues=a", "root.a.acl_submit_applications=ana\u00a0ops dev"), "submit: [ana, '@ops', '@dev']"},
		{withVariable("etl.users", "ana,${"+prefix+"x} ops", "${etl.users}"), "submit: [ana, bo, '@ops']"},
		{withVariable("v", "${v}", "${v}"), "refers to itself"},
		{withVariable("v", strings.Repeat("${v}", 1<<18), "${v}"), "expand to more than 16 MiB"},
		{withVariable("v", "ana", "${env.USERS}"), "${env.USERS} is not defined in this file"},
		{`<allocations><queue name="a"><aclSubmitApps>${v}</aclSubmitApps></queue></allocations>`, "${v} was not expanded"},
		{properties("other=1"), "not a capacity-scheduler.xml"},

		{"<allocations/>", "queue: '{user}'"},
		{"<allocations><queueMaxAppsDefault>7</queueMaxAppsDefault></allocations>", "template:\n    max_running_apps: 7"},
		{`<allocations><queuePlacementPolicy><rule name="user"/></queuePlacementPolicy></allocations>`, "override: true"},
		{
			`<allocations><queue name="eng" type="parent"/><queuePlacementPolicy><rule name="nestedUserQueue">
			<rule name="secondaryGroupExistingQueue"/></rule></queuePlacementPolicy></allocations>`,
			"group: eng\n      queue: eng.{user}",
		},

		{"", "not an XML document"},
		{"<html/>", "starts with <html>"},
		{"<allocations>\n<queue></a>", "line 2"},
		{strings.Repeat("<queue>", 100), "nest more than 64"},
	} {
		text, want := c.text, c.want
		r, err := Import("file.xml", []byte(text))
		got := fmt.Sprint(err)
		if err == nil {
			got = render(t, r)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s\nwant %q", text, got, want)
		}
	}
}

// Whatever is imported must load.
func FuzzImport(f *testing.F) {
	for _, sample := range samples {
		f.Add(read(f, sample+".xml"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := Import("file.xml", []byte(text)); err == nil {
			render(t, r)
		}
	})
}

// The work for one mapping must not grow with the number of queues. Allocations stand in for time.
func TestManyQueuesAndMappings(t *testing.T) {
	allocations := func(count int) float64 {
		var names, mappings []string
		for i := range count {
			names, mappings = append(names, fmt.Sprint("q", i)), append(mappings, fmt.Sprintf("u:user%d:q%[1]d", i))
		}
		text := properties("root.queues="+strings.Join(names, ","), "queue-mappings="+strings.Join(mappings, ","))
		return testing.AllocsPerRun(1, func() {
			if r, err := Import("file.xml", []byte(text)); err != nil || len(r.Config.Placement) != count {
				t.Fatalf("not every mapping was carried over: %v", err)
			}
		})
	}
	if few, many := allocations(50), allocations(500); many > 15*few {
		t.Errorf("ten times the queues and mappings take %.0f times the allocations", many/few)
	}
}
