package tier

import (
	"slices"
	"strings"
)

// options are the patterns of the list (options) that hold for one command.
type options struct {
	patterns []rule
	// words: long options may have one dash, so none are bundled.
	words bool
}

// HasOption reports whether a program's arguments hold an option in any spelling that
// the table knows: `rm -R --force` has -rf. It errs towards yes, so it is not for an allow.
func (w Words) HasOption(program string, args []string, option string) bool {
	known, args := w.options(program, args)
	if known.patterns == nil || strings.Contains(option, "=") {
		return false
	}
	given := known.read(args)
	wanted, _ := known.split(option)
	for _, name := range wanted {
		if slices.Contains(given, name) {
			continue
		}
		meanings := known.meanings(name)
		for _, r := range meanings {
			if !slices.ContainsFunc(given, r.spelt) {
				return false
			}
		}
		if meanings == nil {
			return false
		}
	}
	return wanted != nil
}

// options returns the patterns for a command, and the arguments that they apply to.
func (w Words) options(program string, args []string) (known options, _ []string) {
	for _, tool := range lookup("(options)").subs {
		if tool.name != program {
			continue
		}
		known.patterns, known.words = append(known.patterns, tool.flags...), tool.traits.has(words)
		for _, sub := range tool.subs {
			names := strings.Fields(sub.name)
			if w.Spell(program, names) == No {
				continue
			}
			known.patterns = append(known.patterns, sub.flags...)
			if programEntry(program).traits.has(ahead) {
				args = args[slices.Index(args, names[0])+1:] // git's -C is not git branch's.
			}
		}
	}
	return known, args
}

// read returns the options among args, one name each, without their values.
func (o options) read(args []string) (given []string) {
	for i := 0; i < len(args); i++ {
		names, takesNext := o.split(args[i])
		if given = append(given, names...); takesNext {
			i++
		}
	}
	return given
}

// split returns the options in one word, and whether the next word is a value.
func (o options) split(word string) (names []string, takesNext bool) {
	if !isFlag(word) || word == afterDashes {
		return nil, false
	}
	if o.words || strings.HasPrefix(word, "--") {
		name, _, hasValue := strings.Cut(word, "=")
		if meanings := o.meanings(name); meanings != nil {
			return []string{name}, meanings[0].arity == valued && !hasValue
		}
		return append(o.completions(name), name), false
	}
	for i := 1; i < len(word); i++ {
		name := "-" + word[i:i+1]
		names = append(names, name)
		if meanings := o.meanings(name); meanings != nil && meanings[0].arity != bare {
			return names, meanings[0].arity == valued && i == len(word)-1
		}
	}
	return names, false
}

// meanings returns the patterns that have a spelling.
func (o options) meanings(name string) (found []rule) {
	for _, r := range o.patterns {
		if r.spelt(name) {
			found = append(found, r)
		}
	}
	return found
}

// completions returns the long options that start with name, since getopt takes any prefix.
func (o options) completions(name string) (found []string) {
	for _, r := range o.patterns {
		for spelling := range strings.SplitSeq(r.name, "|") {
			if len(name) > len("--") && strings.HasPrefix(spelling, name) {
				found = append(found, spelling)
			}
		}
	}
	return found
}

func (r rule) spelt(name string) bool {
	for spelling := range strings.SplitSeq(r.name, "|") {
		if spelling == name {
			return true
		}
	}
	return false
}
