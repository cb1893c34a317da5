package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// opacity says why a node can do more than it shows, or nothing if it cannot.
func opacity(line string, n syntax.Node) string {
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
		return "evaluates a variable as code"
	case ambiguous(line, n):
		return "is read differently by different shells"
	}
	return ""
}

// evaluates reports whether a node takes a variable's value for code. Bash reads
// one in arithmetic as an expression, and runs the substitution in a[$(cmd)].
func evaluates(n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return true
	case *syntax.DeclClause:
		// If x is an array, declare x='($(cmd))' runs cmd.
		return n.Variant.Value != "export" && slices.ContainsFunc(n.Args, func(a *syntax.Assign) bool {
			return a.Name != nil && a.Value != nil && a.Value.Lit() == ""
		})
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
			return p.Length || p.Short && p.Param != nil && strings.ContainsAny(p.Param.Value, "?#$")
		}
		lit := n.Lit()
		return lit == "@" || lit == "*" || lit != "" && strings.Trim(lit, "0123456789") == ""
	}
	return false
}
