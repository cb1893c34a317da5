package tier

import "strings"

// readOnlySed reports whether a sed script only prints. It must parse in full
// and hold none of the commands that write (w), read (r) or run (e).
func readOnlySed(script string) bool {
	s, ok := script, true
	for ok {
		if s = strings.TrimLeft(s, " \t\n;{}!,0123456789$~+IM"); s == "" {
			return true
		}
		command := s[0]
		s = s[1:]
		switch command {
		case '/':
			s, ok = skipDelimited(s, '/', true)
		case '\\':
			if ok = s != ""; ok {
				s, ok = skipDelimited(s[1:], s[0], true)
			}
		case 's', 'y':
			s, ok = skipSubstitution(s, command == 's')
		case 'a', 'i', 'c', '#':
			_, s, _ = strings.Cut(s, "\n")
		case ':', 'b', 't', 'T':
			s = strings.TrimLeftFunc(strings.TrimLeft(s, " \t"), isNameRune)
		default:
			ok = strings.IndexByte("pPdDnNgGhHxlqQzF=", command) >= 0
		}
	}
	return false
}

// skipSubstitution skips both halves of an s or y command. Its flags w and e
// are then met as commands, and refused as those are.
func skipSubstitution(s string, regexp bool) (rest string, ok bool) {
	if s == "" {
		return "", false
	}
	if rest, ok = skipDelimited(s[1:], s[0], regexp); ok {
		rest, ok = skipDelimited(rest, s[0], false)
	}
	return strings.TrimLeft(rest, "gpiImM0123456789"), ok
}

// skipDelimited skips past the next delimiter that is neither escaped nor, in
// a regular expression, inside brackets.
func skipDelimited(s string, delimiter byte, regexp bool) (rest string, ok bool) {
	if strings.IndexByte("\\\n[]", delimiter) >= 0 || delimiter >= 0x80 {
		return "", false
	}
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == delimiter:
			return s[i+1:], true
		case s[i] == '\\':
			i++
		case s[i] == '[' && regexp:
			i = bracketEnd(s, i)
		}
	}
	return "", false
}

// bracketEnd returns the index of the ] that closes the [ at open, or len(s).
func bracketEnd(s string, open int) int {
	rest := strings.TrimPrefix(strings.TrimPrefix(s[open+1:], "^"), "]")
	for rest != "" && rest[0] != ']' {
		if len(rest) > 1 && rest[0] == '[' && strings.IndexByte(":.=", rest[1]) >= 0 {
			_, rest, _ = strings.Cut(rest[2:], rest[1:2]+"]")
		} else {
			rest = rest[1:]
		}
	}
	return len(s) - len(rest)
}

func isNameRune(r rune) bool {
	return r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}
