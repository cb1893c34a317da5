package policy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"
)

// Learner drafts the rules that a policy lacks for some recorded work. The zero
// value is ready for use.
type Learner struct {
	// policy is that of the latest action: sessions may differ in workspace.
	policy    *Policy
	protected []shaped
	// commands holds the programs that need allowing, and files the paths.
	commands map[string]bool
	files    map[Op]map[string]bool
	// hosts holds those on the internet, by port. reached has every host that
	// a rule will name, and lookedUp those of look-ups.
	hosts             map[uint16]map[string]bool
	reached, lookedUp map[string]bool
	// risky holds what a person must look at before it is allowed.
	risky map[concern]map[string]bool
}

// A concern is one reason for a second look, and gets a rule of its own.
type concern struct {
	op     Op
	reason string
	// command is who acted, if that can be pinned down.
	command string
	// A connect or listen is about socket paths, or else about hosts at port.
	socket bool
	port   uint16
}

// Add takes an action that the draft should admit, and a policy's verdict on it.
func (l *Learner) Add(p *Policy, a Action, v Verdict) (err error) {
	if l.policy == nil {
		l.commands, l.files, l.risky = map[string]bool{}, map[Op]map[string]bool{Read: {}, Write: {}}, map[concern]map[string]bool{}
		l.hosts, l.reached, l.lookedUp = map[uint16]map[string]bool{}, map[string]bool{}, map[string]bool{}
	}
	if l.policy != p {
		l.policy = p
		if l.protected, err = p.protections(); err != nil {
			return err
		}
	}
	l.add(a, v)
	return nil
}

func (l *Learner) add(a Action, v Verdict) {
	switch {
	case v.Decision == Allow || v.Quiet || v.Rule == SelfRule:
	case v.WholeLine:
		for _, part := range a.Program.Line {
			a := Action{Op: Exec, Program: part}
			l.add(a, l.policy.Decide(a))
		}
	case a.Op == Exec:
		l.addExec(a.Program)
	case networkOps.has(a.Op):
		l.addPeer(a, v)
	case a.Path == "":
		l.flag(concern{op: a.Op, reason: v.Reason, command: l.actor(a.Program)}, "")
	case v.Rule != outsideRule || l.protects(shapeOf(a.Path), a.Op):
		l.flag(concern{op: a.Op, reason: v.Reason, command: l.actor(a.Program)}, l.policy.abbreviate(a.Path))
	case a.Op == Delete:
		l.files[Write][a.Path] = true
	default:
		l.files[a.Op][a.Path] = true
	}
}

// outsideRule is the id with which a profile refuses a file for no other
// reason than where it is.
const outsideRule = "outside-workspace"

func (l *Learner) addExec(prog *Program) {
	k := l.policy.subject(prog).risks[stackMain]
	name := l.actor(prog)
	switch {
	case name == "":
		l.flag(concern{op: Exec, reason: "the agent can write this program"}, l.policy.abbreviateBuilt(prog.Path))
	case !k.local() && strings.HasPrefix(k.Part, name):
		l.flag(concern{op: Exec, reason: k.Why}, k.Part)
	case !k.local():
		l.flag(concern{op: Exec, reason: k.Why}, name)
	default:
		l.commands[name] = true
	}
}

// actor returns a name by which an allow would know a program, or "".
func (l *Learner) actor(prog *Program) string {
	if prog == nil {
		return ""
	}
	names := l.policy.subject(prog).proven[0].names
	if len(names) == 0 {
		return ""
	}
	name := names[0]
	if slices.Contains(names, prog.OwnName()) {
		name = prog.OwnName()
	}
	return escape(name)
}

func (l *Learner) flag(c concern, entry string) {
	if l.risky[c] == nil {
		l.risky[c] = map[string]bool{}
	}
	l.risky[c][entry] = true
}

// protects reports whether a shape holds, or lies in, something that the
// profiles protect. A pattern that holds everywhere counts only for what it
// covers; see everywhere.
func (l *Learner) protects(s shape, op Op) bool {
	return slices.ContainsFunc(l.protected, func(r shaped) bool {
		return r.ops.has(op) && slices.ContainsFunc(r.in, func(in shape) bool { return in.covers(s) || in[0] != "**" && in.mayMeet(s) })
	})
}

// everywhere returns one glob for all that the profiles protect in any directory.
func (l *Learner) everywhere(op Op) string {
	var tails []string
	for _, r := range l.protected {
		for _, in := range r.in {
			if r.ops.has(op) && in[0] == "**" {
				tails = append(tails, path.Join(in[1:]...))
			}
		}
	}
	return "**/{" + strings.Join(tails, ",") + "}"
}

// generalise returns few patterns for many files: the deepest directory that
// holds all of one tool's, unless that reaches something protected. Directories
// that were only made on the way there are named one by one.
func (l *Learner) generalise(files []string, op Op) (patterns []string) {
	parents := map[string]bool{}
	for _, file := range files {
		parents[path.Dir(file)] = true
	}
	// common gives, for each widest directory, the deepest that will do.
	common := map[string]string{}
	for _, file := range files {
		if dir := l.widest(file, op); dir != "" && !parents[file] {
			for common[dir] = cmp.Or(common[dir], file); !Within(file, common[dir]); {
				common[dir] = path.Dir(common[dir])
				parents[common[dir]] = true
			}
		}
	}
	for _, file := range files {
		if dir := common[l.widest(file, op)]; parents[dir] && Within(file, dir) {
			patterns = append(patterns, l.policy.abbreviate(dir)+"/**")
		} else {
			patterns = append(patterns, l.policy.abbreviate(file))
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// widest returns the highest directory above a file that a pattern may name,
// or "".
func (l *Learner) widest(file string, op Op) (widest string) {
	for dir := file; strings.Count(dir, "/") > 1 && !l.policy.shared(dir) && !l.protects(append(shapeOf(dir), "**"), op); dir = path.Dir(dir) {
		widest = dir
	}
	return widest
}

// shared reports whether a directory is, or holds, one that many tools share.
func (p *Policy) shared(dir string) bool {
	for _, variable := range []Variable{Home, ConfigHome, CacheHome, DataHome, StateHome, Workspace} {
		for _, root := range p.env.Dirs[variable] {
			if root, _ = p.env.Files.Resolve(root); Within(root, dir) {
				return true
			}
		}
	}
	return false
}

// abbreviate returns the pattern for one path, so that it holds for other users.
func (p *Policy) abbreviate(file string) string {
	for _, variable := range []Variable{Workspace, Home, Temp} {
		for _, root := range p.env.Dirs[variable] {
			if root, _ = p.env.Files.Resolve(root); Within(file, root) && root != "/" {
				return "${" + string(variable) + "}" + escape(file[len(root):])
			}
		}
	}
	if pid, rest, ok := strings.Cut(strings.TrimPrefix(file, "/proc/"), "/"); ok && pid != "" && strings.Trim(pid, "0123456789") == "" {
		return "/proc/*/" + escape(rest)
	}
	return escape(file)
}

// abbreviateBuilt is abbreviate for a program that the agent may have built,
// whose temporary directory has a new name each time.
func (p *Policy) abbreviateBuilt(file string) string {
	pattern := p.abbreviate(file)
	if strings.HasPrefix(pattern, "${TMP}") {
		return "${TMP}/**/" + path.Base(pattern)
	}
	return pattern
}

// escape makes a name into a glob that is one word and matches it.
func escape(name string) string {
	var glob strings.Builder
	for _, r := range name {
		switch {
		case unicode.IsSpace(r) || !unicode.IsPrint(r) || r == unicode.ReplacementChar:
			r = '?'
		case strings.ContainsRune(metacharacters+"]{}", r):
			glob.WriteByte('\\')
		}
		glob.WriteRune(r)
	}
	return glob.String()
}

// Write writes the draft as a policy file.
func (l *Learner) Write(w io.Writer) error {
	if l.policy == nil {
		return errors.New("the sessions hold no work to learn from")
	}
	doc := document{Profile: l.policy.profile}
	allow := func(id, doubt string, m Match) { doc.Rules = append(doc.Rules, allowing(id, doubt, m)) }
	if len(l.commands) > 0 {
		allow("programs", "", Match{Ops: []string{"exec"}, Commands: sorted(l.commands), Affects: []string{"local"}})
	}
	for _, use := range []struct {
		op  Op
		ops set[Op]
	}{{Read, setOf(Read)}, {Write, setOf(Write, Delete)}} {
		if paths := l.generalise(sorted(l.files[use.op]), use.op); paths != nil {
			allow(use.op.String()+"s", "", Match{Ops: use.ops.names(opNames), Paths: paths, PathsNot: []string{l.everywhere(use.op)}})
		}
	}
	doc.Rules = append(doc.Rules, l.hostRules()...)
	for i, c := range slices.SortedFunc(maps.Keys(l.risky), func(a, b concern) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
		m := Match{Ops: []string{c.op.String()}}
		if c.command != "" {
			m.Commands = []string{c.command}
		}
		switch entries := sorted(l.risky[c]); {
		case c.op == Exec:
			m.Commands = entries
		case fileOps.has(c.op) || c.socket:
			m.Paths = entries
		case networkOps.has(c.op):
			if m.Hosts = entries; c.port != 0 {
				m.Ports = []string{portRange{c.port, c.port}.String()}
			}
		}
		allow(fmt.Sprintf("review-%d", i+1), cmp.Or(c.reason, "the policy refuses it"), m)
	}
	return doc.write(w)
}

// allowing returns a rule of the draft, marked for review if there is a doubt.
func allowing(id, doubt string, m Match) remarked {
	r := remarked{rule: Rule{ID: id, Action: Allow.String(), Match: m}}
	if doubt != "" {
		r.rule.Reason, r.remark = "learned, not yet reviewed", "REVIEW, and remove this rule unless you mean it: "+doubt
	}
	return r
}

func sorted(set map[string]bool) []string { return slices.Sorted(maps.Keys(set)) }
