package approval

import (
	"path"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/program"
)

// ForAct returns the request for an action, other than an exec, on which the
// verdict is v. target names the process of a signal, and during is the agent's
// command, or empty if each act stands alone.
func ForAct(rules *policy.Policy, a *policy.Action, v policy.Verdict, target, during string) *Request {
	if stem := Stem(a.Path); stem != a.Path && !a.Directory && a.Op != policy.Connect {
		// The question is about the file that is meant, or two would be asked.
		meant := *a
		if meant.Path, meant.Trial = stem, true; a.Op == policy.Delete {
			meant.Op = policy.Write
		}
		if asked := rules.Decide(meant); asked.Decision == policy.Ask && v.Covered && !rules.Inspects(stem) {
			v = asked
		}
		a = &meant
	}
	r := newRequest(audit.Event(a.Op.String()), v, a.Program)
	if a.Op == policy.Delete && v.Replaces {
		r.Ops = append(r.Ops, audit.Write)
	}
	r.Rule, r.Path, r.Port = v.Rule, audit.Text(a.Path), int(a.Port)
	if r.Host = audit.Text(a.Host); a.Host == "" && a.Address.IsValid() {
		r.Host = audit.Text(a.Address.String())
	}
	if a.Program != nil && len(rules.Tampered(a.Program)) == 0 {
		for _, layer := range a.Program.Layers() {
			if !rules.Trusts(layer) {
				break
			}
			r.Program = audit.Text(layer.Path)
		}
	}
	switch {
	case a.Op == policy.Connect, a.Op == policy.Listen, a.Op == policy.Debug:
	case a.Op == policy.Signal:
		r.Target, r.Like = audit.Text(target), like(during, "")
	case a.Change != nil:
		r.ContentSHA256 = digest(a.Change.New)
	default:
		r.Beneath, r.Like = a.Directory && a.Op == policy.Write && !a.Metadata && v.Covered, like(during, path.Dir(a.Path))
	}
	return r
}

func like(during, dir string) Like {
	if during == "" {
		return Like{}
	}
	return Like{During: digest(during), Dir: audit.Text(dir)}
}

// Join makes r the request for another's operations too, if that is the same
// question.
func (r *Request) Join(other *Request) {
	if other.Rule != r.Rule || other.Path != r.Path && (r.Like.Dir == "" || other.Like != r.Like) {
		return
	}
	for _, op := range other.Ops {
		if !slices.Contains(r.Ops, op) {
			r.Ops = append(r.Ops, op)
		}
	}
}

// Elaborate adds what only a human needs, and is too slow for every act: the
// diff, and the directory that the command names.
func (r *Request) Elaborate(a *policy.Action) {
	if a.Change != nil {
		r.Diff = shown(diff(string(r.Path), a.Change))
	}
	if r.Like.Dir == "" {
		return
	}
	for by := a.Program; by != nil && !r.Like.Deep; by = by.Parent {
		for _, operand := range program.Operands(by) {
			if operand != "/" && policy.Within(a.Path, operand) && (operand != a.Path || a.Directory) {
				r.Like.Dir, r.Like.Deep = audit.Text(operand), true
			}
		}
		if by.Command {
			break
		}
	}
}

func diff(name string, change *policy.Change) string {
	var masked strings.Builder
	for line := range strings.Lines(udiff.Unified(name, name, string(change.Old), string(change.New))) {
		masked.WriteString(audit.MaskLine(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return masked.String()
}

// widen takes in the directory of an earlier yes to the same question, so that a
// walk through a tree asks twice or thrice, not in every directory.
func (r *Request) widen(earlier *Grant) {
	if earlier.Rule != r.Rule || !slices.Equal(earlier.Ops, r.Ops) || earlier.Like.Dir == "" || r.Like.Dir == "" {
		return
	}
	dir := string(earlier.Like.Dir)
	for !policy.Within(string(r.Like.Dir), dir) && dir != "/" {
		dir = path.Dir(dir)
	}
	r.Like.Dir, r.Like.Deep = audit.Text(dir), true
}

// ForRollback returns the one request for all the paths of a rollback that ask.
func ForRollback(v policy.Verdict, by *policy.Program, snapshots string, paths []string) *Request {
	slices.Sort(paths)
	var list strings.Builder
	for _, path := range slices.Compact(paths) {
		list.WriteString(" " + audit.Printable(path) + "\n")
	}
	r := newRequest(audit.Rollback, v, by)
	r.Rule, r.Target, r.ContentSHA256, r.Diff = v.Rule, audit.Text(snapshots), digest(list.String()), shown(list.String())
	r.Rollback = "covers this: a rollback is a snapshot too"
	return r
}
