package tier

import (
	"embed"
	"fmt"
	"io/fs"
	"strings"
	"sync"
)

//go:embed table/*.txt
var tableFiles embed.FS

// A block is the text of one program's entry, parsed when it is first needed.
type block struct {
	text  string
	once  sync.Once
	entry *entry
}

var (
	indexOnce sync.Once
	index     map[string]*block
)

// blocks returns the table by program name.
func blocks() map[string]*block {
	indexOnce.Do(func() {
		index = make(map[string]*block, 1500)
		for _, file := range must(fs.ReadDir(tableFiles, "table")) {
			indexFile(string(must(tableFiles.ReadFile("table/" + file.Name()))))
		}
	})
	return index
}

// must is for the embedded table, all of which a test reads and parses.
func must[T any](v T, err error) T {
	if err != nil {
		panic("tier table: " + err.Error())
	}
	return v
}

func indexFile(text string) {
	for text != "" {
		var b string
		if b, text = cutBlock(text, 0); b[0] == '#' || b[0] == '\n' {
			continue
		}
		names, _, _ := strings.Cut(b, " : ")
		shared := &block{text: b}
		for name := range strings.SplitSeq(names, " ") {
			index[name] = shared
		}
	}
}

// cutBlock cuts text after its first line and those indented beneath it.
func cutBlock(text string, depth int) (block, rest string) {
	indent := "\t\t\t\t\t\t\t\t"[:depth+1]
	for rest = text; ; {
		_, rest, _ = strings.Cut(rest, "\n")
		if !strings.HasPrefix(rest, indent) {
			return text[:len(text)-len(rest)], rest
		}
	}
}

var unknownProgram = entry{tier: R2, why: "is not a known program"}

// programEntry returns the entry for a program's name, or &unknownProgram.
func programEntry(name string) *entry {
	if e := lookup(name); e != nil && name[0] != '(' {
		return e
	}
	return &unknownProgram
}

// lookup returns the entry for a program or a (list), or nil.
func lookup(name string) *entry {
	b := blocks()[name]
	if stem, _, dotted := strings.Cut(name, "."); b == nil && dotted {
		b = blocks()[stem+".*"]
	}
	if b == nil {
		return nil
	}
	b.once.Do(func() { _, b.entry = parseBlock(b.text, 0) })
	return b.entry
}

// parseBlock returns the patterns on a block's first line and the entry that they lead to.
func parseBlock(text string, depth int) (patterns string, e *entry) {
	line, body, _ := strings.Cut(text[depth:], "\n")
	patterns, effects, _ := strings.Cut(line, " : ")
	e = must(parseEffects(effects))
	for body != "" {
		var child string
		child, body = cutBlock(body, depth+1)
		switch child[depth+1] {
		case '#':
		case '(':
			e.include(lookup(strings.TrimSpace(child)))
		default:
			e.add(parseBlock(child, depth+1))
		}
	}
	e.guarded = e.guarded || e.traits.has(only)
	return patterns, e
}

func parseEffects(text string) (*entry, error) {
	names, why, _ := strings.Cut(text, `"`)
	e := &entry{why: strings.TrimSuffix(why, `"`)}
	for name := range strings.FieldsSeq(names) {
		if t, ok := traitNames[name]; ok {
			e.traits |= t
		} else if r, ok := roleNames[name]; ok {
			e.role = r
		} else if err := e.tier.UnmarshalText([]byte(name)); err != nil {
			return nil, fmt.Errorf("unknown word %q in %q", name, text)
		}
	}
	return e, nil
}

func (e *entry) include(shared *entry) {
	e.subs = append(e.subs, shared.subs...)
	e.flags = append(e.flags, shared.flags...)
	e.operands = append(e.operands, shared.operands...)
	e.guarded = e.guarded || shared.guarded
}

func (e *entry) add(patterns string, child *entry) {
	for pattern := range strings.FieldsSeq(patterns) {
		name, value, hasValue := strings.Cut(pattern, "=")
		r := rule{name: name, value: unescape(value), entry: child}
		switch {
		case name[0] == '$' || name == afterDashes:
			e.operands = append(e.operands, r)
		case name[0] == '-':
			if short, optional := strings.CutSuffix(name, "?"); hasValue && optional {
				r.name, r.arity = short, attached
			} else if hasValue {
				r.arity = valued
			}
			e.flags = append(e.flags, r)
			e.guarded = e.guarded || child.risky() || child.traits.has(sets)
		default:
			r.aliases = strings.Split(unescape(pattern), "|")
			for _, r.name = range r.aliases {
				if strings.Contains(r.name, "*") {
					r.value = r.name
				}
				e.subs = append(e.subs, r)
			}
		}
	}
}

// unescape restores the spaces and newlines of a pattern, which would otherwise end it.
func unescape(pattern string) string {
	return strings.ReplaceAll(strings.ReplaceAll(pattern, "␣", " "), "␊", "\n")
}
