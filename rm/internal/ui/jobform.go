package ui

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A jobForm is the entries of the form that runs a job, and all the state that the form has.
// Most are named after the flag of "bobbin run" that they stand for. These are the others:
//
//	bundle         DIGEST/NAME
//	input.NAME     the paths of an input that the job's plan names
//	param.NAME     the value of a parameter that the plan names
//	fallback.NAME  what the job uses without that
//	upload         DIGEST/FIELD/PATH, for an input's field or for the field "file"
type jobForm struct {
	url.Values
	flags *pflag.FlagSet
}

const sideFiles = "file"

// An upload is a file that has been sent for a field.
type upload struct{ Value, Field, Label, Path, digest string }

func (f jobForm) uploads() (all []upload) {
	for _, value := range f.Values["upload"] {
		if parts := strings.SplitN(value, "/", 3); len(parts) == 3 {
			all = append(all, upload{value, parts[1], label(parts[1]), parts[2], parts[0]})
		}
	}
	return all
}

// named returns what follows a prefix in the entries' names.
func (f jobForm) named(prefix string) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(f.Values)) {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			names = append(names, name)
		}
	}
	return names
}

func inputField(name string) string { return strings.TrimSuffix("input."+name, ".") }

func repeats(flag *pflag.Flag) bool {
	_, isList := flag.Value.(pflag.SliceValue)
	return isList
}

// job leaves it to the cluster to read the options.
func (f jobForm) job() *pb.Job {
	j := &pb.Job{}
	j.Digest, j.Bundle, _ = strings.Cut(f.Get("bundle"), "/")
	add := func(name, value string) { j.Options = append(j.Options, &pb.JobOption{Name: name, Value: value}) }
	f.flags.VisitAll(func(flag *pflag.Flag) {
		for _, line := range lines(f.Get(flag.Name)) {
			add(flag.Name, line)
		}
	})
	for _, name := range f.named("input.") {
		for _, line := range lines(f.Get("input." + name)) {
			add("input", name+"="+line)
		}
	}
	for _, name := range f.named("param.") {
		if value := f.Get("param." + name); value != "" {
			add("param", name+"="+value)
		}
	}
	for _, u := range f.uploads() {
		_, input, _ := strings.Cut(u.Field, ".")
		j.Uploads = append(j.Uploads, &pb.JobUpload{Digest: u.digest, Path: u.Path, Input: input, SideFile: u.Field == sideFiles})
	}
	return j
}

// checkParams refuses a parameter that has a value in its own field and another among the rest.
func (f jobForm) checkParams() error {
	for _, line := range lines(f.Get("param")) {
		if name, _, _ := strings.Cut(line, "="); f.Get("param."+strings.TrimSpace(name)) != "" {
			return fmt.Errorf("--param gives %.100q a value, and so does its own field: remove one", strings.TrimSpace(name))
		}
	}
	return nil
}

// fill makes the entries those of an earlier job. Uploads are of use only to their owner.
func (f jobForm) fill(j *pb.Job, plan *pb.JobPlan, isOwn bool) {
	f.Set("bundle", j.GetDigest()+"/"+j.GetBundle())
	f.fit(plan)
	for _, option := range j.GetOptions() {
		key, value := option.Name, option.Value
		if name, rest, ok := strings.Cut(value, "="); ok && rest != "" && f.Has(key+"."+name) {
			key, value = key+"."+name, rest
		}
		if strings.HasPrefix(key, "param.") || f.Get(key) == "" {
			f.Set(key, value)
		} else {
			f.Set(key, f.Get(key)+"\n"+value)
		}
	}
	for _, u := range j.GetUploads() {
		field := inputField(u.Input)
		if u.SideFile {
			field = sideFiles
		}
		if isOwn && u.Digest != "" {
			f.Add("upload", u.Digest+"/"+field+"/"+u.Path)
		}
	}
}

// fit gives the form a field for each input and parameter of a plan, in place of those that are empty.
func (f jobForm) fit(plan *pb.JobPlan) {
	if plan == nil {
		return
	}
	maps.DeleteFunc(f.Values, func(key string, _ []string) bool {
		kind, name, _ := strings.Cut(key, ".")
		uploaded := slices.ContainsFunc(f.uploads(), func(u upload) bool { return u.Field == key })
		return kind == "fallback" || (kind == "input" || kind == "param" && name != "") && f.Get(key) == "" && !uploaded
	})
	for _, name := range plan.Inputs {
		f.Set(inputField(name), f.Get(inputField(name)))
	}
	for _, p := range plan.Parameters {
		f.Set("param."+p.Name, f.Get("param."+p.Name))
		f.Set("fallback."+p.Name, p.Fallback)
	}
}

// lines returns those lines of a text that are not blank, trimmed.
func lines(text string) (kept []string) {
	for line := range strings.Lines(text) {
		if line := strings.TrimSpace(line); line != "" {
			kept = append(kept, line)
		}
	}
	return kept
}

// label is what the form calls a field.
func label(name string) string {
	switch kind, rest, isNamed := strings.Cut(name, "."); {
	case isNamed && kind == "param":
		return rest
	case isNamed:
		return "Input " + rest
	case name == "param":
		return "Parameters"
	case name == sideFiles:
		return "Side files"
	}
	return capitalised(strings.ReplaceAll(name, "-", " "))
}

var flagInText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`--input (?:([\w-]+)=)?PATH|--([a-z][a-z-]*)`)
})

// inWords replaces the flags in a text by the labels of their fields, and returns the first of those.
func (f jobForm) inWords(text string) (_, first string) {
	return flagInText().ReplaceAllStringFunc(text, func(flag string) string {
		match := flagInText().FindStringSubmatch(flag)
		name := match[2]
		if name == "" {
			name = inputField(match[1])
		} else if f.flags.Lookup(name) == nil && name != sideFiles {
			return flag
		}
		if first == "" {
			first = name
		}
		return "“" + label(name) + "”"
	}), first
}

// blame returns a problem in the form's words, and the field that it is about. If it names
// no flag, that is the field with the longest of the entries that it quotes.
func (f jobForm) blame(problem string) (text, name string) {
	text, name = f.inWords(problem)
	if name != "" {
		return text, name
	}
	longest := 0
	consider := func(field, entry string) {
		if len(entry) > longest && strings.Contains(problem, entry) {
			name, longest = field, len(entry)
		}
	}
	for _, key := range f.named("") {
		if kind, _, _ := strings.Cut(key, "."); slices.Contains([]string{"input", "output", "queue", "label", "secret"}, kind) {
			for _, line := range lines(f.Get(key)) {
				consider(key, strings.TrimRight(regexp.MustCompile(`^[\w-]+=|[*?[{].*`).ReplaceAllString(line, ""), "/"))
			}
		}
	}
	for _, u := range f.uploads() {
		consider(u.Field, u.Path)
	}
	consider("bundle", "bundle")
	return text, name
}

// field describes the control for a flag.
func (f jobForm) field(name string) field {
	flag := f.flags.Lookup(name)
	_, usage := pflag.UnquoteUsage(flag)
	help, _ := f.inWords(capitalised(strings.Replace(usage, "; may be repeated", "", 1)))
	control := field{Name: name, Label: label(name), Value: f.Get(name), Help: help + "."}
	switch {
	case flag.Value.Type() == "bool":
		control.Kind = "checkbox"
	case repeats(flag):
		control.Kind, control.Help = "lines", fmt.Sprint(control.Help, " One on each line.")
	case strings.Trim(flag.DefValue, "0B") != "":
		control.Placeholder = flag.DefValue
	}
	return control
}
