package tier

import (
	"strings"

	"guard/policy/shell"
)

// statements judges SQL. A query is R0 only if every function in it is known:
// pg_terminate_backend and load_file are called from a SELECT.
func statements(text shell.Word, onServer bool) (v verdict) {
	if text.Expands {
		v = risky("runs SQL that is built at run time")
	}
	if describes(text.Text) {
		return v
	}
	tokens, plain := sqlTokens(text.Text)
	// sqlite alone quotes names with brackets.
	if !plain || !onServer && strings.Contains(text.Text, "[") {
		v.raise(risky("has SQL that databases read differently"))
	}
	start := 0
	for i := 0; i <= len(tokens); i++ {
		if i == len(tokens) || tokens[i] == ";" {
			v.raise(statement(tokens[start:i]))
			start = i + 1
		}
	}
	if !onServer {
		v.traits &^= remote
	}
	return v
}

// describes reports whether text is a single client command such as \dt or .tables.
func describes(text string) bool {
	fields := strings.Fields(text)
	return (len(fields) == 1 || len(fields) == 2) && !strings.ContainsAny(strings.TrimSpace(text)[1:], "\\`\n;|") &&
		sqlWord("(sql-commands)", fields[0], risky("")).tier == R0
}

func statement(tokens []string) (v verdict) {
	if len(tokens) == 0 {
		return v
	}
	unknown := risky("is not a known SQL query")
	if isNameRune(rune(tokens[0][0])) {
		unknown.traits = remote // as CALL, DO and SOURCE are
	}
	v = sqlWord("(sql-statements)", tokens[0], unknown)
	// To mysql, "use db" ends with its line, and a command may follow.
	if v.traits.has(only) && len(tokens) > 2 {
		v = risky("has more after " + tokens[0])
	}
	for i, t := range tokens {
		called := i+1 < len(tokens) && tokens[i+1] == "("
		switch {
		case called && (isNameRune(rune(t[0])) || t == `"`):
			if v.tier < R2 && (sqlWord("(sql-functions)", t, risky("")).tier > R0 || i > 0 && tokens[i-1] == ".") {
				v.raise(risky("calls " + t + ", which is not known to be harmless"))
			}
		// SHOW CREATE TABLE, FOR UPDATE and ON DELETE change nothing.
		case i > 0 && tokens[0] != "show" && tokens[i-1] != "on" && tokens[0] != "grant" && tokens[0] != "revoke":
			inner := sqlWord("(sql-words)", t, verdict{})
			if tokens[i-1] == "for" {
				inner.traits = 0
			}
			v.raise(inner)
		}
	}
	return v
}

func sqlWord(list, word string, otherwise verdict) verdict {
	if sub := lookup(list).sub(shell.Word{Text: word}); sub != nil {
		return sub.verdict()
	}
	return otherwise
}

// sqlTokens returns names in lower case, punctuation, and a quote for each
// string. plain is false if dialects could disagree on where a string ends.
func sqlTokens(s string) (tokens []string, plain bool) {
	s = strings.TrimSuffix(strings.TrimRight(s, "; \n"), `\G`)
	plain = !strings.Contains(s, `\`)
	for s = strings.ToLower(s); s != ""; {
		n := max(len(s)-len(strings.TrimLeftFunc(s, func(r rune) bool { return isNameRune(r) || r >= 0x80 })), 1)
		t, rest := s[:n], s[n:]
		var inside string
		var closed bool
		switch {
		case t == "'" || t == `"` || t == "`":
			inside, rest, closed = strings.Cut(rest, t)
			plain = plain && closed
			if t != "'" {
				// A quoted name may be a table, or a function.
				tokens, t = append(tokens, "'"), `"`
				if sqlWord("(sql-words)", inside, verdict{}).traits.has(private) {
					t = inside
				}
			}
			tokens = append(tokens, t)
		case strings.HasPrefix(s, "--"):
			inside, rest, _ = strings.Cut(rest, "\n")
			plain = plain && strings.HasPrefix(inside, "- ")
		case strings.HasPrefix(s, "/*"):
			_, rest, _ = strings.Cut(rest, "*/")
			plain = false
		case strings.TrimSpace(t) != "":
			// "1into" is a name to one server, and a number and a keyword to another.
			number := strings.TrimLeft(t, "0123456789")
			plain = plain && !strings.ContainsAny(t, "$#") && t[0] < 0x80 && (number == t || number == "")
			tokens = append(tokens, t)
		}
		s = rest
	}
	return tokens, plain
}
