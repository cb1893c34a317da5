package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Plain is [Line] for a shell that is given nothing else that matters: no
// arguments for the line, and no option that changes its meaning.
func Plain(argv []string) (line string, ok bool) {
	if line, ok = Line(argv); !ok {
		return "", false
	}
	in := Invoke(Literals(argv[1:]))
	return line, !in.Unusual && len(in.Operands) == 1
}

// Normal returns one spelling for all lines that differ only in spacing and
// quoting. A line that cannot be read for sure is its own spelling.
func Normal(line string) string {
	script, err := Parse(line)
	if err != nil || len(script.Opaque) > 0 {
		return strings.Trim(line, " \t")
	}
	file, _ := parse(line)
	if argv, ok := onlyCommand(file, script); ok {
		return NormalArgv(argv)
	}
	respell := func(w *syntax.Word) {
		// After = or : a tilde expands, where wordOf does not look for it.
		if word := wordOf(line, w, nil); !word.Expands && !strings.Contains(word.Text, "=~") && !strings.Contains(word.Text, ":~") {
			w.Parts = []syntax.WordPart{&syntax.Lit{ValuePos: w.Pos(), ValueEnd: w.End(), Value: quoted(word.Text)}}
		}
	}
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CallExpr:
			for _, w := range n.Args {
				respell(w)
			}
		case *syntax.Assign:
			if n.Value != nil {
				respell(n.Value)
			}
		case *syntax.Redirect:
			if n.Op != syntax.Hdoc && n.Op != syntax.DashHdoc {
				respell(n.Word)
			}
		}
		return true
	})
	var out strings.Builder
	// The printer takes these for its own column marks, and $'…' can spell them.
	marked := strings.ContainsAny(line, "\v\f") || strings.Contains(line, "$'")
	if marked || syntax.NewPrinter(syntax.SingleLine(true)).Print(&out, file) != nil {
		return strings.Trim(line, " \t")
	}
	return strings.TrimSpace(out.String())
}

// NormalArgv is [Normal] of the line that would run argv.
func NormalArgv(argv []string) string {
	if line, ok := Plain(argv); ok && len(line) < len(strings.Join(argv, " ")) {
		return Normal(line)
	}
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = quoted(arg)
	}
	return strings.Join(words, " ")
}

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// onlyCommand returns the words of a line that is one command and nothing else.
func onlyCommand(file *syntax.File, script Script) ([]string, bool) {
	if len(file.Stmts) != 1 || len(script.Commands) != 1 {
		return nil, false
	}
	s := file.Stmts[0]
	call, simple := s.Cmd.(*syntax.CallExpr)
	argv, literal := Texts(script.Commands[0].Words)
	joined := strings.Join(argv, " ")
	return argv, simple && literal && len(call.Assigns)+len(s.Redirs)+len(s.Comments)+len(file.Last) == 0 &&
		!s.Negated && !s.Background && !strings.Contains(joined, "=~") && !strings.Contains(joined, ":~")
}

// Spell joins words for people, quoting those that would read as several.
func Spell(words []string) string {
	spelled := slices.Clone(words)
	for i, word := range words {
		if strings.ContainsAny(word, " \t\n'\"") {
			spelled[i] = quoted(word)
		}
	}
	return strings.Join(spelled, " ")
}
