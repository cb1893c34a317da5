package tier

import (
	"strings"

	"guard/policy/shell"
)

// An entry is the right side of one line of the table, with the lines beneath
// it. docs/tiers.md describes the format.
type entry struct {
	tier   Tier
	why    string
	traits trait
	role   role

	subs, flags, operands []rule
	// guarded is set when some flag could raise the tier, or undo another that lowers it.
	guarded bool
}

// A rule is one pattern on the left side of a line.
type rule struct {
	// name is a subcommand, a flag with its dashes, or an operand's position.
	name string
	// aliases are all the names of a subcommand.
	aliases []string
	// value is a glob that the flag's value or the operand must match, if not empty.
	value string
	arity arity
	*entry
}

// The positions of operands, besides $1 to $9.
const (
	anyOperand  = "$"
	lastOperand = "$$"
	afterDashes = "--"
)

type arity uint8

const (
	bare     arity = iota
	valued         // the value is attached, or else the next word
	attached       // the value is attached, or else there is none
)

// A trait is a set of the properties that a line can have.
type trait uint32

const (
	remote trait = 1 << iota
	device
	elsewhere
	passive
	private
	builtin
	only
	words
	ahead
	fold
	group
	sets
	just
	help
	stop
	far
	boxed
	fresh
	cloud
	reveals
)

var traitNames = map[string]trait{
	"remote": remote, "device": device, "elsewhere": elsewhere, "passive": passive, "private": private,
	"builtin": builtin, "only": only, "words": words, "ahead": ahead, "fold": fold, "group": group,
	"sets": sets, "just": just | sets, "help": help | just | sets,
	"stop": stop, "far": far, "boxed": boxed, "fresh": fresh, "cloud": cloud, "secret": reveals,
}

func (t trait) has(some trait) bool { return t&some != 0 }

// A role says what a value or an operand is.
type role uint8

const (
	noRole role = iota
	rolePath
	roleText
	roleOutput
	roleExport
	roleVariable
	rolePlaceholder
	roleSQL
	roleCode
	roleSed
	roleAwk
	roleExec
	// An operand with one of these roles takes all the words after it along.
	roleRun
	roleFeed
	roleLine
	roleScript
	roleShell
	roleTest
)

var roleNames = map[string]role{
	"path": rolePath, "text": roleText, "output": roleOutput, "export": roleExport, "variable": roleVariable,
	"placeholder": rolePlaceholder, "sql": roleSQL, "code": roleCode, "sed": roleSed, "awk": roleAwk,
	"exec": roleExec, "run": roleRun, "feed": roleFeed, "line": roleLine, "script": roleScript,
	"shell": roleShell, "test": roleTest,
}

func (r role) takesRest() bool { return r >= roleRun }

// risky reports whether the line can raise a tier.
func (e *entry) risky() bool {
	return e.tier > R0 && !e.traits.has(sets) || e.role > roleText || e.traits.has(remote|elsewhere)
}

// sub returns the subcommand that a word names.
func (e *entry) sub(w shell.Word) *rule {
	if w.Expands {
		return nil
	}
	name := w.Text
	if e.traits.has(fold) {
		name = strings.ToLower(name)
	}
	for i := range e.subs {
		if r := &e.subs[i]; r.name == name || r.value != "" && glob(r.value, name, false) {
			return r
		}
	}
	return nil
}

// accepts reports whether a value meets the rule's pattern. A value that
// expands may be anything, so it can meet a risky rule but never a harmless one.
func (r *rule) accepts(w shell.Word) bool {
	if r.value == "" {
		return true
	}
	folds := r.traits.has(fold)
	// The sides of KEY=VALUE are matched apart, so that no * can cross the first =.
	keyGlob, valueGlob, pair := strings.Cut(r.value, "=")
	if !pair {
		return (r.risky() || !w.Expands) && glob(r.value, w.Text, folds)
	}
	key, value, found := strings.Cut(w.Text, "=")
	known := !w.Expands || valueGlob == "*" && w.Known > len(key)
	return found && (known || r.risky()) && glob(keyGlob, key, folds) && glob(valueGlob, value, false)
}

// glob matches s against a pattern in which * is any text.
func glob(pattern, s string, ignoreCase bool) bool {
	p, i, star, mark := 0, 0, -1, 0
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, mark = p, i
			p++
		case p < len(pattern) && (pattern[p] == s[i] || ignoreCase && lower(pattern[p]) == lower(s[i])):
			p, i = p+1, i+1
		case star < 0:
			return false
		default:
			mark++
			p, i = star+1, mark
		}
	}
	return strings.TrimLeft(pattern[p:], "*") == ""
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
