package tier

import "strings"

// beforeRegexp holds the characters after which a slash cannot be a division.
const beforeRegexp = ";\n{}(,!~&|="

// readOnlyAwk reports whether an awk program only prints: it has no system(),
// no pipe, no redirection, no getline and no extension.
func readOnlyAwk(s string) bool {
	// These are refused even inside strings, so that no slip in telling a
	// division from a regular expression can hide them.
	for _, word := range []string{"system", "getline", "ARGV", "ENVIRON", "SYMTAB", "\\\n"} {
		if containsWord(s, word) {
			return false
		}
	}
	var (
		printing bool // inside a print statement, where > redirects
		parens   int
		last     byte = ';'
		// harmless counts the bytes at the end that hold nothing worth hiding.
		harmless = len(s) - strings.LastIndexAny(s, ">|@") - 1
	)
	for ok := true; s != ""; {
		c := s[0]
		word := s[:len(s)-len(strings.TrimLeftFunc(s, isNameRune))]
		s = s[max(len(word), 1):]
		switch {
		case c == ' ' || c == '\t' || c == '\n' && strings.IndexByte(",&|?:", last) >= 0:
			continue
		case word == "print" || word == "printf":
			printing, parens, c = true, 0, ','
		case '0' <= c && c <= '9':
			ok = !strings.Contains(word, "print") // "1print" is two words.
		case c == '"':
			s, ok = skipDelimited(s, '"', false)
		case c == '/' && strings.IndexByte(beforeRegexp, last) >= 0:
			s, ok = skipAwkRegexp(s)
		case c == '/':
			// Taken for a division. Were it a regular expression, a quote in it would put us out of step.
			ok = len(s) <= harmless || !mayHide(s)
		case c == '|':
			s, ok = strings.CutPrefix(s, "|")
		case c == '(':
			parens++
		case c == ')':
			parens--
		case c == '>':
			ok = !printing || parens > 0
		case c == ';' || c == '}' || c == '\n' && parens == 0:
			printing = false
		case c == '@' || c == '#':
			ok = false
		}
		if last = c; !ok {
			return false
		}
	}
	return true
}

// skipAwkRegexp refuses a slash in brackets, where one awk ends the expression and another does not.
func skipAwkRegexp(s string) (rest string, ok bool) {
	rest, ok = skipDelimited(s, '/', true)
	plain, _ := skipDelimited(s, '/', false)
	return rest, ok && len(rest) == len(plain)
}

// mayHide reports whether the text up to the next slash would mislead us if it were a regular expression.
func mayHide(s string) bool {
	between, _, found := strings.Cut(s, "/")
	between = strings.TrimRight(between, " \t")
	return found && (strings.ContainsAny(between, `"(;}[\`) || strings.Contains(between, "print") ||
		strings.TrimRight(between, beforeRegexp) != between)
}

func containsWord(s, word string) bool {
	for {
		_, after, found := strings.Cut(s, word)
		if !found || after == "" || !isNameRune(rune(after[0])) || word[0] == '\\' {
			return found
		}
		s = after
	}
}
