package policy

import (
	"path"
	"slices"
)

// LabelledPlace gives labels to whatever is done in some directories, wherever the
// session's workspace is.
type LabelledPlace struct {
	// Holds reports whether a real path lies there.
	Holds  func(path string) bool
	Labels map[string]string
}

// labelledAt reports whether a rule's labels hold at a path; if that is empty, for
// the session.
func (m *match) labelledAt(env *Env, file string) bool {
	for key, values := range m.labels {
		value := env.Labels[key]
		for _, place := range env.Places {
			if set, ok := place.Labels[key]; ok && path.IsAbs(file) && place.Holds(file) {
				value = set
			}
		}
		if !slices.Contains(values, value) {
			return false
		}
	}
	return true
}

// byLabels reports whether a rule can hit at all in a session, and whether that
// depends on the place. A place can only make the policy stricter: it brings a
// refusal into force, or takes an allow out.
func (r *rule) byLabels(env *Env) (applies, byPlace bool) {
	applies = r.labelledAt(env, "")
	if applies != (r.action == Allow) {
		return applies, false
	}
	for _, place := range env.Places {
		for key, value := range place.Labels {
			if values, ok := r.labels[key]; ok && slices.Contains(values, value) != applies {
				return true, true
			}
		}
	}
	return applies, false
}

// labelled reports whether a rule's labels hold in the places that an action touches:
// its path, and its program's directory and operands. An allow needs all of them.
func (p *Policy) labelled(r *entry, file string, prog *Program) bool {
	allows := r.action == Allow
	decides := func(file string) bool { return r.labelledAt(p.envIn(r.view), file) != allows }
	return (decides(file) || prog != nil && (decides(prog.Cwd) || slices.ContainsFunc(prog.Operands, decides))) != allows
}
