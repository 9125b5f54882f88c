package ui

import (
	"net/http"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
)

// A field is one control of a form.
type field struct {
	Name, Label, Help, Placeholder, Value, Problem string
	// Kind is "lines", "checkbox", or empty for one line. With Choices it is a select.
	Kind    string
	Choices []choice
	// Uploads says that files can be uploaded for it.
	Uploads bool
}

type choice struct{ Value, Label string }

// A confirmation is the page that comes before a change.
type confirmation struct {
	Question, Text, Button string
	Back                   string // where to go afterwards, or instead
	Danger                 bool
	Fields                 []field
	Problem                string
	// allowed only decides whether the question is asked. The gate decides on the change, and audits it.
	allowed bool
}

// confirm shows the page for a GET, and calls change for a POST.
func (v *visit) confirm(c confirmation, change func() error) error {
	if v.r.Method != http.MethodPost {
		if !c.allowed {
			return rpc.Errorf(connect.CodePermissionDenied, "%s may not do this", v.me.User.Name)
		}
		return v.show("confirm", c.Button, c)
	}
	if err := v.readForm(maxForm); err != nil {
		return err
	}
	err := change()
	if err == nil {
		return v.redirect(c.Back)
	}
	if !c.allowed || statusOf(err) == http.StatusUnauthorized {
		return err
	}
	c.Problem = sentence(err)
	for i := range c.Fields {
		c.Fields[i].Value = v.posted(c.Fields[i].Name)
	}
	v.render(statusOf(err), "confirm", c.Button, c)
	return nil
}

func (v *visit) posted(name string) string { return valid(v.r.PostFormValue(name)) }
