package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// ambiguous reports whether shells could see other commands in a node than the
// parser does. The same text may go to bash or to dash, and the parser differs
// from both in a few corners.
func ambiguous(line string, n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.File:
		// A shell joins "$\" and "(" on the next line into a substitution.
		return strings.Contains(line, "$\\\n")
	case *syntax.Comment:
		// A comment cannot start inside a word, nor be continued by a backslash.
		before := line[:min(n.Hash.Offset(), uint(len(line)))]
		return before != "" && strings.IndexByte(" \t\n;&|(", before[len(before)-1]) < 0 ||
			strings.HasSuffix(strings.TrimSuffix(n.Text, "\n"), `\`)
	case *syntax.SglQuoted:
		// Dash has no $'…', and ends the string at \'.
		return n.Dollar && strings.Contains(n.Value, `\'`)
	case *syntax.CmdSubst:
		// A shell finds the closing backquote before it looks at quotes.
		return n.Backquotes && strings.Count(source(line, n), "`") != 2
	case *syntax.ParamExp:
		// In "${x:-'$(cmd)'}" the single quotes are plain text.
		return n.Exp != nil && quotesCode(n.Exp.Word) || n.Repl != nil && (quotesCode(n.Repl.Orig) || quotesCode(n.Repl.With))
	case *syntax.Redirect:
		return (n.Op == syntax.Hdoc || n.Op == syntax.DashHdoc) && endIsUnclear(line, n)
	case *syntax.BinaryTest:
		// Dash has no [[, and sees a redirection or a second command.
		_, program := n.Y.(*syntax.Word)
		return n.Op == syntax.TsAfter || n.Op == syntax.OrTest && program
	case *syntax.Stmt:
		// To dash, "a &>f b" is "a &" and then ">f b".
		call, ok := n.Cmd.(*syntax.CallExpr)
		return ok && slices.ContainsFunc(n.Redirs, func(r *syntax.Redirect) bool {
			return (r.Op == syntax.RdrAll || r.Op == syntax.AppAll) && call.End().After(r.End())
		})
	}
	return false
}

func quotesCode(w *syntax.Word) bool {
	return w != nil && slices.ContainsFunc(w.Parts, func(part syntax.WordPart) bool {
		quoted, ok := part.(*syntax.SglQuoted)
		return ok && strings.ContainsAny(quoted.Value, "$`}\"")
	})
}

// endIsUnclear reports whether a shell could end a here-document at another
// line. It looks for the delimiter after joining lines and before expanding.
func endIsUnclear(line string, r *syntax.Redirect) bool {
	if strings.ContainsAny(strings.TrimPrefix(source(line, r.Word), `\`), "\\$`\n") {
		return true
	}
	if r.Hdoc == nil || quotedDelimiter(r) {
		return false
	}
	// The body's position leaves out a continuation on its first line.
	start := r.Hdoc.Pos().Offset()
	return strings.HasSuffix(line[:min(start, uint(len(line)))], "\\\n") || strings.Contains(source(line, r.Hdoc), "\\\n") ||
		slices.ContainsFunc(r.Hdoc.Parts, func(part syntax.WordPart) bool {
			_, text := part.(*syntax.Lit)
			return !text && strings.Contains(source(line, part), "\n")
		})
}

func quotedDelimiter(r *syntax.Redirect) bool {
	delimiter := r.Word.Lit()
	return delimiter == "" || strings.Contains(delimiter, `\`)
}
