package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A reader flattens a syntax tree into a Script.
type reader struct {
	line   string
	script Script
	// open holds the depth of each node that is being visited.
	open    []int
	tooDeep bool
	// piped holds the text that a pipe feeds to a statement.
	piped map[*syntax.Stmt]Word
	// calls holds the syntax of each of the script's commands.
	calls    []*syntax.CallExpr
	bindings map[string]binding
}

func (r *reader) visit(n syntax.Node) bool {
	if n == nil {
		r.open = r.open[:len(r.open)-1]
		return true
	}
	depth := 0
	if len(r.open) > 0 {
		depth = r.open[len(r.open)-1]
	}
	if nests(n) {
		depth++
	}
	if r.tooDeep = r.tooDeep || depth > MaxDepth; r.tooDeep {
		return false
	}
	r.open = append(r.open, depth)

	switch n := n.(type) {
	case *syntax.Stmt:
		r.statement(n)
	case *syntax.BinaryCmd:
		r.pipe(n)
	case *syntax.Redirect:
		r.redirect(n)
	case *syntax.DeclClause:
		r.declaration(n)
	case *syntax.ForClause:
		r.bindLoop(n)
		r.script.Loops = true
	case *syntax.WhileClause, *syntax.FuncDecl:
		r.script.Loops = true
	case *syntax.WordIter:
		r.assignUnknown(n.Name, n.Name.Value)
	case *syntax.ParamExp:
		if n.Exp != nil && n.Param != nil && (n.Exp.Op == syntax.AssignUnset || n.Exp.Op == syntax.AssignUnsetOrNull) {
			r.assignUnknown(n, n.Param.Value)
		}
	}
	if why := opacity(r.line, n); why != "" {
		r.opaque(n, why)
	}
	return true
}

func nests(n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.IfClause:
		return n.ThenPos.IsValid()
	case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ParamExp, *syntax.ArithmExp, *syntax.Subshell,
		*syntax.Block, *syntax.WhileClause, *syntax.ForClause, *syntax.CaseClause, *syntax.TimeClause,
		*syntax.FuncDecl, *syntax.CoprocClause, *syntax.ParenArithm, *syntax.ParenTest:
		return true
	}
	return false
}

func (r *reader) opaque(n syntax.Node, why string) {
	r.script.Opaque = append(r.script.Opaque, Opaque{source(r.line, n), why})
}

func (r *reader) statement(s *syntax.Stmt) {
	call, ok := s.Cmd.(*syntax.CallExpr)
	if !ok {
		return
	}
	for _, a := range call.Assigns {
		r.assign(a, len(call.Args) > 0)
	}
	if len(call.Args) > 0 {
		r.calls = append(r.calls, call)
		r.script.Commands = append(r.script.Commands, Command{source(r.line, call), wordsOf(r.line, call.Args, nil), r.input(s)})
	}
}

func wordsOf(line string, args []*syntax.Word, values scope) []Word {
	words := make([]Word, len(args))
	for i, arg := range args {
		words[i] = wordOf(line, arg, values)
	}
	return words
}

func (r *reader) input(s *syntax.Stmt) Word {
	input := r.piped[s]
	for _, redirect := range s.Redirs {
		if redirect.Op == syntax.WordHdoc {
			input = wordOf(r.line, redirect.Word, nil)
		} else if redirect.Hdoc != nil {
			input = documentOf(r.line, redirect)
		}
	}
	return input
}

// pipe notes the text that echo, printf or cat with a here-document sends down a pipe.
func (r *reader) pipe(b *syntax.BinaryCmd) {
	call, ok := b.X.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 || b.Op != syntax.Pipe && b.Op != syntax.PipeAll {
		return
	}
	var text Word
	switch call.Args[0].Lit() {
	case "echo", "printf":
		words := wordsOf(r.line, call.Args[1:], nil)
		for len(words) > 1 && strings.IndexAny(words[0].Text, "-%") == 0 {
			words = words[1:]
		}
		text = Join(words)
		text.Text = strings.ReplaceAll(text.Text, `\n`, "\n")
	case "cat":
		text = r.input(b.X)
	default:
		return
	}
	if r.piped == nil {
		r.piped = map[*syntax.Stmt]Word{}
	}
	r.piped[b.Y] = text
}

func (r *reader) redirect(n *syntax.Redirect) {
	if n.N != nil && strings.HasPrefix(n.N.Value, "{") {
		r.opaque(n, "stores a descriptor in a variable")
	}
	// Writing to /dev/stdout reopens whatever descriptor 1 holds, so that must stay an output.
	if n.N != nil && isOutput(n.N.Value) && (n.Op == syntax.RdrIn || n.Op == syntax.DplIn) {
		r.opaque(n, "makes an input the output")
	}
	if n.Op == syntax.Hdoc || n.Op == syntax.DashHdoc || n.Op == syntax.WordHdoc || n.Op == syntax.DplIn {
		return
	}
	path := wordOf(r.line, n.Word, nil)
	// ">&word" names a file, or else a descriptor that may hold one.
	if n.Op == syntax.DplOut && (path.Text == "-" || isOutput(path.Text)) {
		return
	}
	r.script.Redirects = append(r.script.Redirects, Redirect{source(r.line, n), path, n.Op != syntax.RdrIn})
}

func isOutput(descriptor string) bool {
	descriptor = strings.TrimLeft(descriptor, "0")
	return descriptor == "1" || descriptor == "2"
}

func (r *reader) declaration(d *syntax.DeclClause) {
	exported := d.Variant.Value == "export"
	for _, a := range d.Args {
		if a.Name != nil {
			r.assign(a, exported)
			continue
		}
		switch w := wordOf(r.line, a.Value, nil); {
		case w.Text == "-x":
			exported = true
		case strings.HasPrefix(w.Text, "-") && strings.Trim(w.Text, "-pfFg") == "":
		default:
			// A name reference, an integer or a quoted name can stand for any variable.
			r.opaque(d, "declares a variable indirectly")
		}
	}
}

func (r *reader) assign(a *syntax.Assign, exported bool) {
	value := Word{Expands: a.Naked || a.Append || a.Array != nil}
	if a.Value != nil && !value.Expands {
		value = wordOf(r.line, a.Value, nil)
	}
	r.set(a, a.Name.Value, value, exported)
}

func (r *reader) assignUnknown(n syntax.Node, name string) {
	r.set(n, name, Word{Expands: true}, false)
}

func (r *reader) set(n syntax.Node, name string, value Word, exported bool) {
	word := Word{Text: name + "=" + value.Text, Expands: value.Expands, Known: len(name) + 1}
	r.script.Assignments = append(r.script.Assignments, Assignment{source(r.line, n), word, exported})
}
