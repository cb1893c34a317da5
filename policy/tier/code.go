package tier

import (
	"strings"

	"guard/policy/shell"
)

// code looks for the commands that are visible in a program of python, node,
// perl or the like. It can only raise a tier: such a program is never R0.
func (c *classifier) code(at site, text shell.Word) (v verdict) {
	at.input = shell.Word{}
	for s := text.Text; s != ""; {
		n := len(s) - len(strings.TrimLeftFunc(s, isNameRune))
		if n == 0 {
			// A call that is only mentioned in a string is not made.
			if _, rest, ok := quoted(s); ok {
				s = rest
			} else {
				s = s[1:]
			}
			continue
		}
		call := lookup("(calls)").sub(shell.Word{Text: s[:n]})
		if s = s[n:]; call == nil {
			continue
		}
		v.raise(call.verdict())
		var args []shell.Word
		if args, s = stringArguments(s); call.role == roleLine && len(args) == 1 {
			c.line(at, args[0])
		} else if call.role == roleLine {
			c.command(at, args)
		}
	}
	return v
}

// stringArguments returns the string literals that open a call's arguments, also in a list.
func stringArguments(s string) (args []shell.Word, rest string) {
	for {
		s = strings.TrimLeft(s, "([], \t\n")
		text, after, ok := quoted(strings.TrimPrefix(strings.TrimPrefix(s, "f"), "r"))
		if !ok {
			return args, s
		}
		args, s = append(args, shell.Word{Text: text}), after
	}
}

// quoted cuts a string literal off the front of s. One that is not closed ends with its line.
func quoted(s string) (text, rest string, ok bool) {
	if s == "" || strings.IndexByte("'\"`", s[0]) < 0 {
		return "", s, false
	}
	var b strings.Builder
	i := 1
	for ; i < len(s) && s[i] != s[0] && s[i] != '\n'; i++ {
		c := s[i]
		if c == '\\' && i+1 < len(s) {
			if i++; s[i] == 'n' {
				c = '\n'
			} else {
				c = s[i]
			}
		}
		b.WriteByte(c)
	}
	return b.String(), s[min(i+1, len(s)):], true
}
