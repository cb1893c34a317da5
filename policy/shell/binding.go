package shell

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxVariants bounds the commands that one command in a loop is unrolled into.
const maxVariants = 32

// A binding says that between two offsets of the line a variable holds one of
// a few plain values. It lets `for h in a b; do ssh $h uptime; done` be read as
// the two commands that it runs.
type binding struct {
	values   []string
	from, to uint
}

// A scope gives variables their values.
type scope map[string]string

// bindLoop notes a loop over plain words.
func (r *reader) bindLoop(loop *syntax.ForClause) {
	if list, ok := loop.Loop.(*syntax.WordIter); ok && !loop.Select {
		r.bind(list.Name.Value, list.Items, loop.DoPos.Offset(), loop.End().Offset())
	}
}

// bindLeading notes the assignments that a top-level statement is certain to make.
func (r *reader) bindLeading(s *syntax.Stmt) {
	if s.Background || s.Negated || len(s.Redirs) > 0 {
		return
	}
	switch cmd := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.AndStmt {
			r.bindLeading(cmd.X)
		}
	case *syntax.CallExpr:
		for _, a := range cmd.Assigns {
			if len(cmd.Args) == 0 && a.Value != nil && !a.Append && a.Index == nil {
				r.bind(a.Name.Value, []*syntax.Word{a.Value}, cmd.End().Offset(), MaxLine)
			}
		}
	}
}

func (r *reader) bind(name string, words []*syntax.Word, from, to uint) {
	values, literal := Texts(wordsOf(r.line, words, nil))
	// The shell sets some variables by itself.
	own := name == "_" || name == "DIRSTACK" || strings.HasSuffix(name, "PWD") || strings.HasPrefix(name, "BASH")
	if own || !literal || len(values) == 0 || slices.ContainsFunc(values, notPlain) {
		return
	}
	if r.bindings == nil {
		r.bindings = map[string]binding{}
	}
	r.bindings[name] = binding{values, from, to}
}

// notPlain reports whether an unquoted expansion could split, glob or drop a value.
func notPlain(value string) bool {
	return value == "" || len(value) > 128 || strings.ContainsAny(value, " \t\n*?[](){}\\,:;")
}

// unroll replaces each command that uses bound variables by those that it stands for.
func (r *reader) unroll() {
	if len(r.bindings) == 0 || len(r.script.Opaque) > 0 || slices.ContainsFunc(r.script.Commands, setsVariables) {
		return
	}
	assigned := map[string]bool{}
	for _, a := range r.script.Assignments {
		name, _, _ := strings.Cut(a.Word.Text, "=")
		if assigned[name] {
			delete(r.bindings, name)
		}
		assigned[name] = true
	}
	if assigned["IFS"] {
		return
	}
	var commands []Command
	// Each variant is a copy, so together they get a budget like the line's own.
	budget := MaxLine
	for i, c := range r.script.Commands {
		scopes := r.scopes(r.calls[i])
		if budget -= len(scopes) * (len(c.Source) + 128*strings.Count(c.Source, "$")); budget < 0 {
			return
		}
		for _, values := range scopes {
			c.Words = wordsOf(r.line, r.calls[i].Args, values)
			commands = append(commands, c)
		}
	}
	r.script.Commands = commands
}

// setsVariables reports whether a command may assign without the line showing it.
func setsVariables(c Command) bool {
	switch program := c.Words[0]; program.Text {
	case "read", "eval", "source", ".", "unset", "mapfile", "readarray", "getopts", "trap", "command", "builtin", "declare", "typeset", "export", "local", "let":
		return true
	case "printf":
		return len(c.Words) > 1 && (c.Words[1].Expands || strings.HasPrefix(c.Words[1].Text, "-"))
	default:
		return program.Expands
	}
}

// scopes returns each combination of values for the bound variables of a call.
func (r *reader) scopes(call *syntax.CallExpr) []scope {
	scopes := []scope{{}}
	at := call.Pos().Offset()
	syntax.Walk(call, func(n syntax.Node) bool {
		name := plainVariable(r.line, n)
		b, bound := r.bindings[name]
		full := len(scopes)*len(b.values) > maxVariants || len(scopes[0]) == maxVariants
		if _, done := scopes[0][name]; !bound || done || at < b.from || at >= b.to || full {
			_, nested := n.(*syntax.Stmt)
			return !nested
		}
		var wider []scope
		for _, s := range scopes {
			for _, value := range b.values {
				wider = append(wider, maps.Clone(s))
				wider[len(wider)-1][name] = value
			}
		}
		scopes = wider
		return false
	})
	return scopes
}

// plainVariable returns the name in $name or ${name}, and nothing for any other node.
func plainVariable(line string, n syntax.Node) string {
	if p, ok := n.(*syntax.ParamExp); ok && p.Param != nil && strings.Trim(source(line, p), "${}") == p.Param.Value {
		return p.Param.Value
	}
	return ""
}
