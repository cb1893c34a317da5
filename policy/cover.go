package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// This file tells whether one rule matches all that another does. Where it
// cannot tell, the answer is no.

// A shape is a pattern with its variable filled in, as path components.
type shape []string

// shapes fills in patterns. Temp has holes, and a variable may have no value
// here, so those stand only for themselves.
func (p *Policy) shapes(patterns []pattern) (all []shape) {
	for _, glob := range patterns {
		roots := p.roots(glob.variable)
		if glob.variable == Temp || len(roots) == 0 {
			roots = []string{"${" + string(glob.variable) + "}"}
		}
		for _, root := range roots {
			all = append(all, append(shapeOf(root+glob.literal), glob.globs...))
		}
	}
	return all
}

func shapeOf(path string) shape {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func (a shape) covers(b shape) bool {
	// As for any glob, only the latest `**` ever needs to take more.
	star, taken := -1, 0
	i, j := 0, 0
	for j < len(b) {
		switch {
		case i < len(a) && a[i] == "**":
			star, taken = i, j
			i++
		case i < len(a) && b[j] != "**" && nameCovers(a[i], b[j]):
			i, j = i+1, j+1
		case star >= 0:
			taken++
			i, j = star+1, taken
		default:
			return false
		}
	}
	return i == len(a) || i == len(a)-1 && a[i] == "**"
}

func nameCovers(glob, name string) bool {
	return glob == name || glob == "*" ||
		strings.ContainsAny(glob, metacharacters) && !strings.ContainsAny(name, metacharacters) && doublestar.MatchUnvalidated(glob, name)
}

// allCovered reports whether each of inner is covered by one of outer.
func allCovered[T any](outer, inner []T, covers func(a, b T) bool) bool {
	return !slices.ContainsFunc(inner, func(b T) bool {
		return !slices.ContainsFunc(outer, func(a T) bool { return covers(a, b) })
	})
}

// keyCovers is allCovered for a key that admits everything when left out.
func keyCovers[T any](outer, inner []T, covers func(a, b T) bool) bool {
	return outer == nil || inner != nil && allCovered(outer, inner, covers)
}

func (s set[T]) covers(other set[T]) bool { return s == 0 || other != 0 && other&^s == 0 }

func (c command) covers(other command) bool {
	same := c.name != "" && other.name != "" && nameCovers(c.name, other.name) ||
		c.name == "" && other.name == "" && c.path.text == other.path.text
	return same && len(c.words) <= len(other.words) && slices.Equal(c.words, other.words[:len(c.words)]) &&
		allCovered(other.options, c.options, equal)
}

func equal[T comparable](a, b T) bool { return a == b }

// A shaped rule has its paths ready for comparing.
type shaped struct {
	*rule
	layer   Layer
	in, out []shape
}

func (p *Policy) shaped(layer Layer, r *rule) shaped {
	return shaped{r, layer, p.shapes(r.paths), p.shapes(r.pathsNot)}
}

// covers reports whether a hits wherever b does, for one op.
func (a *shaped) covers(b *shaped, op Op) bool {
	return a.ops.has(op) && keyCovers(a.commands, b.commands, command.covers) && keyCovers(a.in, b.in, shape.covers) &&
		keyCovers(a.under, b.under, command.covers) &&
		!slices.ContainsFunc(a.out, func(hole shape) bool { return !b.avoids(hole) }) &&
		keyCovers(a.args, b.args, func(x, y *regexp.Regexp) bool { return x.String() == y.String() }) &&
		a.roles.covers(b.roles) && a.tiers.covers(b.tiers) && a.kinds.covers(b.kinds) && (!a.trusted || b.trusted) && (!a.newFolder || b.newFolder) &&
		(!a.rated() || a.affects == b.affects) && a.holds == nil && a.secret.covers(b.secret) && a.settings == nil && a.rate.count == 0 &&
		(!a.timed() || a.file == b.file && a.days.covers(b.days) && keyCovers(a.hours, b.hours, equal)) &&
		a.peer.covers(&b.peer) && keyCovers(a.env, b.env, equal) && keyCovers(a.users, b.users, equal) && labelsCover(a.labels, b.labels)
}

func labelsCover(a, b map[string][]string) bool {
	for key, values := range a {
		if !keyCovers(values, b[key], equal) {
			return false
		}
	}
	return true
}

// avoids reports whether a rule's paths keep clear of a shape.
func (a *shaped) avoids(s shape) bool {
	return allCovered(a.out, []shape{s}, shape.covers) || a.in != nil && !slices.ContainsFunc(a.in, s.mayMeet)
}

// mayMeet reports whether nothing before a `**` sets two shapes apart.
func (a shape) mayMeet(b shape) bool {
	for i := range min(len(a), len(b)) {
		if a[i] == "**" || b[i] == "**" {
			return true
		}
		globs := strings.ContainsAny(a[i], metacharacters) && strings.ContainsAny(b[i], metacharacters)
		if !globs && !nameCovers(a[i], b[i]) && !nameCovers(b[i], a[i]) {
			return false
		}
	}
	return len(a) == len(b) || slices.Equal(append(a[min(len(a), len(b)):len(a):len(a)], b[min(len(a), len(b)):]...), shape{"**"})
}

// shared returns paths that both rules are about: a whole pattern of either
// that the other covers.
func (a *shaped) shared(b *shaped) (shape, bool) {
	everything := []shape{{"**"}}
	ins := [2][]shape{a.in, b.in}
	for i := range ins {
		if ins[i] == nil {
			ins[i] = everything
		}
	}
	for i := range ins {
		for _, s := range ins[i] {
			if one := []shape{s}; allCovered(ins[1-i], one, shape.covers) && !a.avoids(s) && !b.avoids(s) {
				return s, true
			}
		}
	}
	return nil, false
}
