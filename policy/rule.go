package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"guard/policy/tier"
)

// A rule is one entry of `rules:`, as written.
type rule struct {
	file *File
	line int
	view view

	id, reason          string
	priority            int
	action              Decision
	force, admin, quiet bool
	runsPrograms        bool
	covered             *bool
	match
}

// isCovered reports whether an approved command may do unasked what the rule asks about.
func (r *rule) isCovered() bool {
	if r.covered != nil {
		return *r.covered
	}
	return r.ops&^setOf(Exec, Connect, Listen) == 0
}

// match holds a rule's conditions. A zero field admits everything.
type match struct {
	ops set[Op]

	commands, under []command
	args            []*regexp.Regexp
	roles           set[role]
	trusted         bool
	tiers           set[tier.Tier]
	affects         set[reach]

	paths, pathsNot []pattern
	// exact keeps paths from being followed through links.
	exact    bool
	kinds    set[kind]
	holds    []*regexp.Regexp
	secret   set[secrecy]
	settings *settings
	// newFolder: see inNewFolder.
	newFolder bool

	peer

	hours  []span
	days   set[day]
	rate   rate
	users  []string
	labels map[string][]string
	env    []string
}

// undecided marks a decision that a file has not given.
const undecided = Deny + 1

func readRule(f *File, n *yaml.Node) (*rule, error) {
	r := &rule{file: f, line: n.Line, action: undecided}
	if err := ruleFields.read(r, n); err != nil {
		return nil, err
	}
	switch {
	case r.id == "":
		return nil, errors.New("the rule has no id; add one, such as `id: no-force-push`")
	case r.action == undecided:
		return nil, fmt.Errorf("rule %s has no action; add `action: allow`, ask or deny", r.id)
	case r.ops == 0:
		return nil, fmt.Errorf("rule %s does not say what it is for; give it a `match:` with ops, commands, paths or hosts", r.id)
	case (r.force || r.admin) && r.action != Ask:
		return nil, fmt.Errorf("rule %s: force and approver say how an ask is answered; use `action: ask`", r.id)
	case r.covered != nil && r.action != Ask:
		return nil, fmt.Errorf("rule %s: covered is for an ask", r.id)
	case r.holds != nil && (r.action == Allow || r.paths == nil):
		return nil, fmt.Errorf("rule %s: holds is for a deny or ask with paths", r.id)
	case r.newFolder && (r.action != Allow || r.paths == nil):
		return nil, fmt.Errorf("rule %s: new_folder is for an allow with paths", r.id)
	case r.secret != 0 && r.ops != setOf(Read):
		return nil, fmt.Errorf("rule %s: secret is for `ops: read`", r.id)
	case r.runsPrograms && (r.action != Ask || r.ops != setOf(Connect)):
		return nil, fmt.Errorf("rule %s: runs_programs is for an ask about connect", r.id)
	}
	if err := r.checkPeer(); err != nil {
		return nil, fmt.Errorf("rule %s: %w", r.id, err)
	}
	return r, nil
}

var ruleFields = fields[rule]{
	"id":            func(r *rule, n *yaml.Node) error { return readText(&r.id, n) },
	"reason":        func(r *rule, n *yaml.Node) error { return readText(&r.reason, n) },
	"action":        func(r *rule, n *yaml.Node) error { return readEnum(&r.action, "action", decisionNames, n) },
	"force":         func(r *rule, n *yaml.Node) error { return readBool(&r.force, n) },
	"quiet":         func(r *rule, n *yaml.Node) error { return readBool(&r.quiet, n) },
	"runs_programs": func(r *rule, n *yaml.Node) error { return readBool(&r.runsPrograms, n) },
	"covered": func(r *rule, n *yaml.Node) error {
		r.covered = new(bool)
		return readBool(r.covered, n)
	},
	"priority": func(r *rule, n *yaml.Node) (err error) {
		if r.priority, err = strconv.Atoi(n.Value); err != nil {
			return fmt.Errorf("priority %q is not a whole number; write digits only, such as 100", n.Value)
		}
		return nil
	},
	"approver": func(r *rule, n *yaml.Node) error {
		var approver uint8
		err := readEnum(&approver, "approver", []string{"user", "admin"}, n)
		r.admin = approver == 1
		return err
	},
	"match": func(r *rule, n *yaml.Node) error {
		err := matchFields.read(&r.match, n)
		r.inferOps()
		return err
	},
}

var matchFields = fields[match]{
	"ops":        func(m *match, n *yaml.Node) error { return readSet(&m.ops, "op", opNames, n) },
	"commands":   func(m *match, n *yaml.Node) error { return readList(&m.commands, parseCommands, n) },
	"under":      func(m *match, n *yaml.Node) error { return readList(&m.under, parseCommands, n) },
	"args":       func(m *match, n *yaml.Node) error { return readList(&m.args, one(parseExpression), n) },
	"role":       func(m *match, n *yaml.Node) error { return readSet(&m.roles, "role", roleNames, n) },
	"affects":    func(m *match, n *yaml.Node) error { return readSet(&m.affects, "reach", reachNames, n) },
	"trusted":    func(m *match, n *yaml.Node) error { return readTrue(&m.trusted, n) },
	"tier":       func(m *match, n *yaml.Node) error { return readSet(&m.tiers, "tier", tierNames, n) },
	"paths":      func(m *match, n *yaml.Node) error { return readList(&m.paths, parsePaths, n) },
	"paths_not":  func(m *match, n *yaml.Node) error { return readList(&m.pathsNot, parsePaths, n) },
	"kinds":      func(m *match, n *yaml.Node) error { return readSet(&m.kinds, "kind", kindNames, n) },
	"holds":      func(m *match, n *yaml.Node) error { return readList(&m.holds, one(parseExpression), n) },
	"secret":     func(m *match, n *yaml.Node) error { return readSet(&m.secret, "secret", secrecyNames, n) },
	"new_folder": func(m *match, n *yaml.Node) error { return readTrue(&m.newFolder, n) },
	"settings":   (*match).readSettings,
	"hours":      func(m *match, n *yaml.Node) error { return readList(&m.hours, one(parseSpan), n) },
	"days":       (*match).readDays,
	"rate":       (*match).readRate,
	"users":      func(m *match, n *yaml.Node) error { return readList(&m.users, one(verbatim), n) },
	"labels":     (*match).readLabels,
	"env":        func(m *match, n *yaml.Node) error { return readList(&m.env, one(parseSwitch), n) },
	"hosts":      func(m *match, n *yaml.Node) error { return readList(&m.hosts, parseHosts, n) },
	"ports":      func(m *match, n *yaml.Node) error { return readList(&m.ports, one(parsePorts), n) },
	"services":   func(m *match, n *yaml.Node) error { return readList(&m.services, one(parseService), n) },
	"own":        (*match).readOwn,
}

func (m *match) inferOps() {
	switch {
	case m.ops != 0:
	case m.namesPeer() || slices.ContainsFunc(m.paths, func(p pattern) bool { return p.abstract }):
		m.ops = setOf(Connect)
	case m.secret != 0:
		m.ops = setOf(Read)
	case m.commands != nil || m.args != nil || m.rated() || m.rate.count != 0:
		m.ops = setOf(Exec)
	case m.namesPaths():
		m.ops = fileOps
	}
}

func (m *match) namesPaths() bool { return m.paths != nil || m.pathsNot != nil }

// indexed reports whether the rule can only hit what an index offers it.
func (m *match) indexed() bool { return m.paths != nil || m.hosts != nil }

// namesProgram reports whether the rule depends on who acts.
func (m *match) namesProgram() bool {
	return m.commands != nil || m.under != nil || m.args != nil || m.roles != 0 || m.trusted || m.rated()
}

// rated reports whether the rule depends on a program's tier.
func (m *match) rated() bool { return m.tiers != 0 || m.affects != 0 }

// doubts reports whether the rule takes a program for all that it may be,
// rather than what it is sure to be.
func (r *rule) doubts() bool { return r.action != Allow && !r.trusted }

func readList[T any](into *[]T, parse func(string) ([]T, error), n *yaml.Node) error {
	return texts(n, func(value string) error {
		parsed, err := parse(value)
		if *into = append(*into, parsed...); len(*into) > maxPatterns {
			return errTooManyPatterns
		}
		return err
	})
}

// one adapts a parser of single entries to readList.
func one[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(value string) ([]T, error) {
		parsed, err := parse(value)
		return []T{parsed}, err
	}
}

func verbatim(value string) (string, error) { return value, nil }

func readTrue(into *bool, n *yaml.Node) error {
	if err := readBool(into, n); err != nil || *into {
		return err
	}
	return errors.New("only true can be matched; remove the key")
}

// An argument can hold a newline, which must not stop a `.*`.
const expressionFlags = "(?s)"

func parseExpression(text string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(expressionFlags + text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a regular expression in Go's syntax: %w", text, err)
	}
	return compiled, nil
}

func anyMatches(expressions []*regexp.Regexp, text string) bool {
	return slices.ContainsFunc(expressions, func(e *regexp.Regexp) bool { return e.MatchString(text) })
}
