package audit

import (
	"slices"
	"strings"
)

// deepestLine bounds how often a word is read again as a line of its own, as
// in bash -c "eval 'ssh host \"mysql -pX\"'".
const deepestLine = 5

// role is what the words before it make of a word.
type role int

const (
	operand role = iota
	secretValue
	loginValue // name:password
	script     // a shell line
)

// command follows the words of one simple command. Any word may name a tool,
// so that sudo, env, timeout and docker exec need no list.
type command struct {
	program string // the last tool named
	tool    tool
	reads   bool // its standard input is a secret
	next    role
	last    string // the word before
	remote  bool   // ssh has been named: operands are shell lines
	setting bool   // "set" or "config" has been seen, as in npm config set NAME VALUE
}

// secretsInWord finds the secrets in the command's next word, unquoted.
func (c *command) secretsInWord(word string, depth int) []span {
	role, last := c.next, c.last
	c.next, c.last = operand, word
	isFlag := strings.HasPrefix(word, "-")
	if role == operand && !isFlag && (last == "login" || last == "auth" || strings.HasPrefix(last, "-")) {
		if key := keyAt(word, 0); key != nil && key[0].end == len(word) && hintsAtSecret(last) {
			return key
		}
	}
	switch {
	case role == secretValue && c.setting && strings.HasPrefix(last, "-") && isSettingOfSecret(word):
		c.next = secretValue // the flag was a switch: config set --secret dbPassword VALUE
	case role == secretValue && strings.HasPrefix(word, "id="): // docker build --secret names a file
	case role == secretValue && !strings.HasPrefix(word, "--") && (!isFlag || len(word) > len("-x")):
		return secretAt(word, 0, len(word))
	case role == loginValue && !isFlag:
		return c.tool.password(word, 0)
	case isFlag:
		if found := c.flag(last, word); found != nil {
			return found
		}
	default:
		if found := c.operand(last, word); found != nil {
			return found
		}
	}
	// All of NAME=a b is a value, but in a line b is a command, and must show.
	name := skipName(word, 0)
	if role != script && !c.remote && strings.HasPrefix(word[name:], "=") && isSecretName(word[:name]) && !isForm(word) {
		return secretAt(word, name+1, len(word))
	}
	if depth < deepestLine && (role == script || strings.IndexByte(word, ' ') >= 0) {
		return secretsInLine(word, depth+1)
	}
	return nil
}

// isForm reports whether a word is a=1&b=2, whose values are judged one by one.
func isForm(word string) bool {
	_, rest, _ := strings.Cut(word, "&")
	return strings.Contains(rest, "=")
}

// become notes what a word has made of the command, if ok. A name that brings no
// flags takes none away: mysql -u vault -pSECRET.
func (c *command) become(t tool, ok bool) bool {
	if ok && t != (tool{}) {
		c.tool, c.reads = t, c.reads || t.reads
	}
	return ok
}

// operand returns the secret in a word that is no flag, or notes what follows it.
func (c *command) operand(last, word string) []span {
	if c.tool.operand > 0 && (!strings.Contains(word, "=") || strings.HasSuffix(word, "=")) {
		if c.tool.operand--; c.tool.operand == 0 {
			return secretAt(word, 0, len(word))
		}
		return nil
	}
	if name := skipName(word, 0); c.tool.assigns && name > 0 && strings.HasPrefix(word[name:], "=") && !strings.HasPrefix(word[name:], "=@") {
		return secretAt(word, name+1, len(word))
	}
	switch name := word[strings.LastIndexByte(word, '/')+1:]; {
	case c.become(toolAfter(c.program, last, word)):
	case !strings.Contains(word, "://") && c.become(toolNamed(name)):
		c.program = name
	case name == "ssh":
		c.remote = true
	case word == "eval" || name == "watch":
		c.next = script
	case c.tool == tool{} && c.become(toolOfPhrase(last, word)):
	case word == "set" || word == "config" || word == "setenv" || word == "modify" || strings.HasSuffix(word, ":set"):
		c.setting = true
	case c.setting && isSettingOfSecret(word), last == "--arg" && isSecretName(word):
		c.next = secretValue
	}
	return c.tool.embedded(word)
}

// isSettingOfSecret takes no plain word for the name of a setting, as it may be a subcommand.
func isSettingOfSecret(word string) bool {
	plain := !strings.ContainsAny(word, "_.") && word == strings.ToLower(word)
	return !plain && !strings.ContainsAny(word, "= ") &&
		(isSecretName(word) || strings.HasPrefix(word, "pypi-token.") || strings.HasPrefix(word, "github-oauth."))
}

// flag returns the secret that is attached to a flag, or notes what follows it.
func (c *command) flag(last, word string) []span {
	t := c.tool
	if value, ok := t.match(t.secrets, word); ok {
		if t.once {
			c.tool = tool{}
		}
		if value == len(word) && !t.attached && word[value-1] != '=' {
			c.next = secretValue
		}
		return secretAt(word, value, len(word))
	}
	if value, ok := t.match(t.logins, word); ok {
		if value < len(word) {
			return t.password(word, value)
		}
		c.next = loginValue
		return nil
	}
	switch {
	case c.become(toolAfter(c.program, last, word)):
	case word == "--password-stdin" || word == "--with-token" || word == "--passphrase-fd":
		c.reads = true
	case skipName(word, 0) == len(word) && isSecretName(word) && !isSwitch(word):
		c.next = secretValue
	case isCluster(word, "c"):
		c.next = script
	}
	return nil
}

// isCluster reports whether word is short flags like -sSu, ending in one of last.
func isCluster(word, last string) bool {
	const longest = len("-fsSLku")
	return len(word) > 1 && len(word) <= longest && word[1] != '-' && skipName(word, 0) == len(word) &&
		strings.IndexByte(last, word[len(word)-1]) >= 0
}

// isSwitch reports whether a flag takes no value, as --no-password does.
func isSwitch(flag string) bool {
	verb, _, _ := strings.Cut(strings.TrimLeft(flag, "-"), "-")
	return slices.Contains([]string{"no", "ask", "with", "without", "show", "skip", "use", "enable", "disable", "prompt"}, verb)
}

// secretsInLine finds the secrets in the commands of a shell line. It only
// splits words, as it must not fail on what a parser would reject.
func secretsInLine(line string, depth int) (secrets []span) {
	var c command
	// input is what the command is fed, by a piped echo or a here-string, and
	// printed is what it would feed the next.
	var input, printed []span
	var echoes, hereString, redirected bool
	pieces := make([]span, 0, 8)
	for i := 0; i < len(line); {
		switch line[i] {
		case '\n', ';', '&', '|', '(', ')', '`':
			if input = nil; line[i] == '|' {
				input = printed
			}
			c, printed, echoes = command{}, nil, false
			i++
		case '<', '>':
			c.next, hereString = operand, strings.HasSuffix(line[:i+1], "<<<")
			redirected = line[i] == '>'
			i++
		case ' ', '\t':
			i++
		default:
			if pieces, i = splitWord(line, i, pieces[:0]); len(pieces) == 0 {
				continue
			}
			if last := pieces[len(pieces)-1]; len(pieces) > 1 && line[last.start:last.end] == "," {
				pieces = pieces[:len(pieces)-1] // code in a string: f(password='x', user='y')
			}
			word := joinPieces(line, pieces)
			found := c.secretsInWord(word, depth)
			if len(pieces) > 1 { // the line's own text does not hold this word as it reads
				found = append(found, secretsInText(word)...)
			}
			secrets = appendInPieces(secrets, disjoint(found), pieces)
			switch {
			case hereString:
				input, hereString = appendInPieces(input, secretAt(word, 0, len(word)), pieces), false
			case redirected:
				if redirected = false; isSecretFile(word) {
					secrets, printed = append(secrets, printed...), nil
				}
			case echoes && word[0] != '-' && !strings.HasPrefix(word, "%s"):
				printed = appendInPieces(printed, secretAt(word, 0, len(word)), pieces)
			}
			if echoes = echoes || word == "echo" || word == "printf"; c.reads {
				secrets, input = append(secrets, input...), nil
			}
		}
	}
	return secrets
}

// splitWord returns the pieces of the word at i that are left once its quotes
// and backslashes are removed, and where the word ends.
func splitWord(line string, i int, pieces []span) ([]span, int) {
	var quote byte
	start := i
	cut := func() {
		if i > start {
			pieces = append(pieces, span{start, i})
		}
		start = i + 1
	}
	for ; i < len(line); i++ {
		switch c := line[i]; {
		case isNameByte(c):
		case quote != 0 && c == quote:
			cut()
			quote = 0
		case quote == '\'':
		case c == '\\' && i+1 < len(line) && (quote == 0 || strings.IndexByte("\"\\$`\n", line[i+1]) >= 0):
			cut()
			if i++; line[i] == '\n' {
				cut()
			}
		case quote != 0:
		case c == '$' && strings.HasPrefix(line[i+1:], "'"):
			cut()
		case c == '\'' || c == '"':
			cut()
			quote = c
		case strings.IndexByte(" \t\n;&|()`<>", c) >= 0:
			cut()
			return pieces, i
		}
	}
	cut()
	return pieces, i
}

func joinPieces(line string, pieces []span) string {
	if len(pieces) == 1 {
		return line[pieces[0].start:pieces[0].end]
	}
	var word strings.Builder
	word.Grow(pieces[len(pieces)-1].end - pieces[0].start)
	for _, p := range pieces {
		word.WriteString(line[p.start:p.end])
	}
	return word.String()
}

// appendInPieces turns ordered spans of a joined word into spans of its line.
// The quotes between pieces stay, so a masked line splits as the real one did.
func appendInPieces(out, found, pieces []span) []span {
	for offset := 0; len(found) > 0 && len(pieces) > 0; {
		s, p := found[0], pieces[0]
		size := p.end - p.start
		if start, end := max(s.start-offset, 0), min(s.end-offset, size); start < end {
			out = append(out, span{p.start + start, p.start + end})
		}
		if s.end-offset <= size {
			found = found[1:]
		} else {
			pieces, offset = pieces[1:], offset+size
		}
	}
	return out
}
