package audit

import (
	"slices"
	"strings"
)

// deepestLine bounds how often a word is read again as a line of its own, as
// in bash -c "eval 'ssh host \"mysql -pX\"'".
const deepestLine = 5

// tool says where a program takes secrets that no name gives away.
type tool struct {
	after    string // the subcommand from which this applies
	password string // a short flag whose value is a secret
	attached bool   // only as -pVALUE: alone, the flag prompts
	once     bool   // what follows is another program's
	login    bool   // -u and --user take name:password
}

func toolNamed(name string) (tool, bool) {
	switch name {
	case "curl":
		return tool{login: true}, true
	case "mysql", "mysqldump", "mysqladmin", "mysqlimport", "mariadb", "mariadb-dump", "7z":
		return tool{password: "-p", attached: true}, true
	case "sshpass":
		return tool{password: "-p", once: true}, true
	case "mongo", "mongosh", "mongodump", "mongorestore", "twine":
		return tool{password: "-p"}, true
	case "docker", "podman", "buildah", "skopeo", "helm", "oc", "az":
		return tool{password: "-p", after: "login"}, true
	case "redis-cli":
		return tool{password: "-a"}, true
	case "zip", "unzip", "sqlcmd":
		return tool{password: "-P"}, true
	case "ldapsearch", "ldapadd", "ldapmodify":
		return tool{password: "-w"}, true
	}
	return tool{}, false
}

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
	tool    tool
	next    role
	remote  bool // ssh has been named: operands are shell lines
	setting bool // "set" has been seen, as in npm config set NAME VALUE
}

// secretsInWord finds the secrets in the command's next word, unquoted.
func (c *command) secretsInWord(word string, depth int) []span {
	role := c.next
	c.next = operand
	isFlag := strings.HasPrefix(word, "-")
	switch {
	case role == secretValue && strings.HasPrefix(word, "id="): // docker build --secret names a file
	case role == secretValue && !strings.HasPrefix(word, "--") && (!isFlag || len(word) > len("-x")):
		return secretAt(word, 0, len(word))
	case role == loginValue && !isFlag:
		return loginPassword(word, 0)
	case isFlag:
		if found := c.flag(word); found != nil {
			return found
		}
	default:
		c.operand(word)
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

func (c *command) operand(word string) {
	name := word[strings.LastIndexByte(word, '/')+1:]
	if t, ok := toolNamed(name); ok {
		c.tool = t
		return
	}
	switch {
	case word == c.tool.after:
		c.tool.after = ""
	case name == "ssh":
		c.remote = true
	case word == "eval" || name == "watch":
		c.next = script
	case word == "set":
		c.setting = true
	case c.setting && !strings.ContainsAny(word, "= ") && strings.ContainsAny(word, "_.") && isSecretName(word):
		c.next = secretValue
	}
}

// flag returns the secret that is attached to a flag, or notes what follows it.
func (c *command) flag(word string) []span {
	short := !strings.HasPrefix(word, "--")
	switch t := c.tool; {
	case t.password != "" && t.after == "" && strings.HasPrefix(word, t.password):
		if t.once {
			c.tool = tool{}
		}
		if word == t.password && !t.attached {
			c.next = secretValue
		}
		return secretAt(word, len(t.password), len(word))
	case t.login && (word == "--user" || word == "--proxy-user" || isCluster(word, "uU")):
		c.next = loginValue
	case t.login && (strings.HasPrefix(word, "-u") || strings.HasPrefix(word, "-U") || strings.HasPrefix(word, "--user=")):
		return loginPassword(word, len("-u"))
	case word == "--oauth2-bearer" || slices.Contains([]string{"-passin", "-passout", "-storepass", "-keypass"}, word):
		c.next = secretValue
	case skipName(word, 0) == len(word) && isSecretName(word) && !isSwitch(word):
		c.next = secretValue
	case short && isCluster(word, "c"):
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

func loginPassword(word string, from int) []span {
	colon := until(word, from, ":")
	if colon == len(word)-1 {
		return secretAt(word, from, colon) // a key as the name, with no password
	}
	return secretAt(word, min(colon+1, len(word)), len(word))
}

// secretsInLine finds the secrets in the commands of a shell line. It only
// splits words, as it must not fail on what a parser would reject.
func secretsInLine(line string, depth int) (secrets []span) {
	var c command
	pieces := make([]span, 0, 8)
	for i := 0; i < len(line); {
		switch line[i] {
		case '\n', ';', '&', '|', '(', ')', '`':
			c = command{}
			i++
		case '<', '>':
			c.next = operand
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
