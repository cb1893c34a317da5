package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// Bash evaluates a variable in arithmetic as an expression, and runs the
	// substitution in a value such as a[$(cmd)].
	whyEvaluates = "evaluates a variable as code"
	// The same text may go to dash, which would see other commands in it.
	whyAmbiguous = "means something else to a POSIX shell"
)

// opacity says why a node can do more than it shows, or nothing if it cannot.
func opacity(n syntax.Node) string {
	switch n := n.(type) {
	case *syntax.DeclClause:
		if n.Variant.Value == "readonly" || n.Variant.Value == "nameref" {
			return "changes what later assignments do"
		}
	case *syntax.FuncDecl:
		return "defines a function"
	case *syntax.CoprocClause:
		return "starts a coprocess"
	case *syntax.ExtGlob:
		return "has an extended glob, which can hold a substitution"
	}
	switch {
	case evaluates(n):
		return whyEvaluates
	case ambiguous(n):
		return whyAmbiguous
	}
	return ""
}

func evaluates(n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return true
	case *syntax.ArithmExp:
		return !constant(n.X)
	case *syntax.Assign:
		return !constant(n.Index)
	case *syntax.ArrayElem:
		return !constant(n.Index)
	case *syntax.ParamExp:
		return n.Excl || !constant(n.Index) || n.Exp != nil && n.Exp.Op == syntax.OtherParamOps ||
			n.Slice != nil && (!constant(n.Slice.Offset) || !constant(n.Slice.Length))
	case *syntax.UnaryTest:
		return n.Op == syntax.TsVarSet || n.Op == syntax.TsRefVar
	case *syntax.BinaryTest:
		numeric := []syntax.BinTestOperator{syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr}
		return slices.Contains(numeric, n.Op) && (!constant(n.X) || !constant(n.Y))
	}
	return false
}

// constant reports whether an arithmetic expression holds nothing but numbers.
func constant(n syntax.Node) bool {
	switch n := n.(type) {
	case nil:
		return true
	case *syntax.BinaryArithm:
		return constant(n.X) && constant(n.Y)
	case *syntax.UnaryArithm:
		return constant(n.X)
	case *syntax.ParenArithm:
		return constant(n.X)
	case *syntax.Word:
		if p, ok := n.Parts[0].(*syntax.ParamExp); ok && len(n.Parts) == 1 {
			return p.Length || p.Short && p.Param != nil && strings.Contains("?#$", p.Param.Value)
		}
		lit := n.Lit()
		return lit == "@" || lit == "*" || lit != "" && strings.Trim(lit, "0123456789") == ""
	}
	return false
}

func ambiguous(n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.SglQuoted:
		return n.Dollar && strings.Contains(n.Value, `\'`)
	case *syntax.BinaryTest:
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
