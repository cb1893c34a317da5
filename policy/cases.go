package policy

import (
	"errors"
	"fmt"
	"time"

	"go.yaml.in/yaml/v3"

	"guard/policy/shell"
	"guard/policy/tier"
)

// Suite is a file of regression cases.
type Suite struct {
	// Policies are relative to the file. They and Profile may be empty.
	Policies []string
	Profile  string
	Cases    []Case
}

// Case is a query and the verdict that it should get.
type Case struct {
	Query
	Name   string
	Line   int
	Labels map[string]string
	// At is zero for now.
	At     time.Time
	Expect Decision
	// Rule and Tier are checked unless they are empty.
	Rule, Tier string
}

var suiteFields = fields[Suite]{
	"policy":  func(s *Suite, n *yaml.Node) error { return readList(&s.Policies, one(verbatim), n) },
	"profile": func(s *Suite, n *yaml.Node) error { return readProfile(&s.Profile, n) },
	"cases": func(s *Suite, n *yaml.Node) error {
		return items(n, func(item *yaml.Node) error {
			c := Case{Line: item.Line, Expect: undecided}
			switch err := caseFields.read(&c, item); {
			case err != nil:
				return err
			case len(c.Actions()) != 1:
				return errors.New("a case needs exactly one of exec, shell, read, write, delete, connect and listen")
			case c.Expect == undecided:
				return errors.New("the case expects nothing; add `expect: allow`, ask or deny")
			}
			s.Cases = append(s.Cases, c)
			return nil
		})
	},
}

var caseFields = fields[Case]{
	"name":    func(c *Case, n *yaml.Node) error { return readText(&c.Name, n) },
	"shell":   func(c *Case, n *yaml.Node) error { return readText(&c.Shell, n) },
	"read":    func(c *Case, n *yaml.Node) error { return readText(&c.Read, n) },
	"write":   func(c *Case, n *yaml.Node) error { return readText(&c.Write, n) },
	"delete":  func(c *Case, n *yaml.Node) error { return readText(&c.Delete, n) },
	"connect": func(c *Case, n *yaml.Node) error { return readText(&c.Connect, n) },
	"listen":  func(c *Case, n *yaml.Node) error { return readText(&c.Listen, n) },
	"address": func(c *Case, n *yaml.Node) error { return readText(&c.Address, n) },
	"own":     func(c *Case, n *yaml.Node) error { return readBool(&c.Own, n) },
	"agent":   func(c *Case, n *yaml.Node) error { return readBool(&c.Agent, n) },
	"by":      func(c *Case, n *yaml.Node) error { return readText(&c.By, n) },
	"rule":    func(c *Case, n *yaml.Node) error { return readText(&c.Rule, n) },
	"expect":  func(c *Case, n *yaml.Node) error { return readEnum(&c.Expect, "decision", decisionNames, n) },
	"exec": func(c *Case, n *yaml.Node) error {
		if n.Kind == yaml.SequenceNode {
			return readList(&c.Argv, one(verbatim), n)
		}
		return readList(&c.Argv, Words, n)
	},
	"tier": func(c *Case, n *yaml.Node) error {
		var level tier.Tier
		err := readEnum(&level, "tier", tierNames, n)
		c.Tier = level.String()
		return err
	},
	"at": func(c *Case, n *yaml.Node) (err error) {
		c.At, err = ParseTime(n.Value)
		return err
	},
	"labels": func(c *Case, n *yaml.Node) error {
		c.Labels = map[string]string{}
		return entries(n, func(key string, value *yaml.Node) (err error) {
			c.Labels[key], err = text(value)
			return err
		})
	},
}

// ParseSuite reads a file of cases. A mistake in it is an *Error.
func ParseSuite(name string, data []byte) (*Suite, error) {
	s := &Suite{}
	if err := readDocument(name, data, func(n *yaml.Node) error { return suiteFields.read(s, n) }); err != nil {
		return nil, err
	}
	if s.Cases == nil {
		return nil, &Error{name, 1, errors.New("there are no cases; list them under `cases:`")}
	}
	return s, nil
}

// ParseTime reads a moment. It must name its zone, so that it means the same
// on every machine.
func ParseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, fmt.Errorf("%q is not a time with a zone, such as 2027-01-02T22:00:00Z", text)
	}
	return t, nil
}

// Words splits one simple command as a shell would, but expands nothing.
func Words(command string) ([]string, error) {
	script, err := shell.Parse(command)
	if err != nil || len(script.Commands) != 1 || len(script.Redirects)+len(script.Assignments) > 0 {
		return nil, fmt.Errorf("%q is not one simple command; give a whole line as shell", command)
	}
	argv, _ := shell.Texts(script.Commands[0].Words)
	return argv, nil
}

// Met reports whether a verdict is the one expected.
func (c *Case) Met(v Verdict) bool {
	return v.Decision == c.Expect && (c.Rule == "" || c.Rule == v.Rule) && (c.Tier == "" || c.Tier == v.Tier)
}

// Expand fills in the ~ or variable that a path starts with, if it has one.
func (p *Policy) Expand(path string) string {
	if variable, rest, err := cutVariable(path); err == nil && len(p.env.Dirs[variable]) > 0 {
		return p.env.Dirs[variable][0] + rest
	}
	return path
}
