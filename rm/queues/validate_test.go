package queues

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-run/bobbin/internal/config"
)

func TestValidate(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", ""},
		{
			"kind: capacity\nqueues: [{name: a, capacity: 33.33}, {name: b, capacity: 33.33}, {name: c, capacity: 33.33}]",
			"",
		},
		{"kind: capacity\nqueues: [{name: a, capacity: 70}, {name: b}]", ""},
		{"placement: [{queue: '{group}.{user}', create: true}, {queue: default}]", ""},

		{
			"kind: capacity\nqueues:\n- {name: a, capacity: 70}\n- {name: b, capacity: 20}",
			":4: queues[1].capacity: the capacities of the queues in root sum to 90",
		},
		{"kind: capacity\nqueues: [{name: a, capacity: 100, max_capacity: 50}]", "below the queue's capacity"},
		{
			"queues:\n- name: a\n  queues:\n  - name: b\n    capacity: 5",
			":5: queues[0].queues[0].capacity: capacity is a setting of kind capacity",
		},
		{"queues:\n- name: a\n- name: a", ":3: queues[1].name: root has two queues named a"},
		{"queues: [{name: a.b}]", "not a queue name"},
		{"queues: [{name: root}]", "only the top queue"},
		{"queues: [{weight: 1}]", "needs a name"},
		{"queues: [{name: a, weight: -1}]", "not between 0 and 1000000"},
		{"queues: [{name: a, weight: .nan}]", "not between"},
		{"queues: [{name: a, wieght: 1}]", `did you mean "weight"`},
		{"queues: [{name: a, min: {cpu: 2}, max: {cpu: 1}}]", "min is above"},
		{"queues: [{name: a, max: {resources: {gpu: -1}}}]", "cannot be negative"},
		{"queues: [{name: a, template: {weight: 2}}]", "add parent: true"},
		{"template: {name: a}", "named by its placement rule"},
		{"max: {cpu: 1}", "root is the whole cluster"},
		{"policy: lottery", "not a policy"},
		{"kind: fifo\npreemption: true", ":2: preemption"},
		{"locality_wait: -1s", "between 0s"},
		{"users: {ana: {max_running_apps: -1}}", "cannot be negative"},
		{"acl: {submit: ['ana, bo']}", "not a user"},
		{"data: {read: [books]}", "not an absolute path"},
		{"payloads: native", "use any or wasm"},
		{"placement: [{queue: etl}]", "there is no queue root.etl"},
		{"placement: [{queue: '%user'}]", "not a placeholder"},
		{"placement: [{queue: 'default.{user}'}]", "root.default is a leaf"},
		{"placement: [{user: ana}]", "needs a queue"},
		{"placement: [{queue: p}]\nqueues: [{name: p, parent: true}]", "root.p is a parent"},
		{
			"queues: [" + strings.Repeat("{name: a, queues: [", 17) + strings.Repeat("]}", 17) + "]",
			"nest more than 16",
		},
	} {
		err := config.Decode("rm.yaml", []byte(c.text), &Config{})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\ngot %v, want %q", c.text, err, c.want)
		}
	}
}

// An empty list shuts everyone out and a missing one does not, so writing a
// configuration must not turn one into the other.
func TestEmptyListsSurviveWriting(t *testing.T) {
	text, err := yaml.Marshal(Config{Root: Queue{ACL: ACL{Submit: List{}}, Labels: List{}}})
	if err != nil {
		t.Fatal(err)
	}
	var back Config
	if err := config.Decode("written", text, &back); err != nil {
		t.Fatal(err)
	}
	if root := back.Root; root.ACL.Submit == nil || root.Labels == nil || root.ACL.Administer != nil {
		t.Errorf("%s\nwas read as %+v", text, root)
	}
}
