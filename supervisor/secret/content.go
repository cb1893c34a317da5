package secret

import (
	"bytes"
	"slices"
	"strings"
)

func isProgram(text []byte) bool {
	return bytes.HasPrefix(text, []byte("#!")) || bytes.HasPrefix(text, []byte("\x7fELF"))
}

// isPublic reports whether a file begins as the public half of a key does.
func isPublic(text []byte) bool {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return bytes.HasPrefix(line, []byte("-----BEGIN ")) && (bytes.Contains(line, []byte("PUBLIC KEY")) || bytes.Contains(line, []byte("CERTIFICATE"))) ||
		bytes.HasPrefix(line, []byte("ssh-"))
}

// holdsSecret looks for a private key or a token. In a tool's own file any password
// counts too; elsewhere that is more often a test database's.
func holdsSecret(text []byte, own bool) bool {
	if isBinaryKey(text) {
		return true
	}
	if bytes.IndexByte(text[:min(len(text), 512)], 0) >= 0 {
		return false
	}
	if holdsPrivateKey(text) || holdsLoginURL(text, own || isURLList(text)) {
		return true
	}
	var before []byte
	for i, last := 0, 0; i < len(text); i++ {
		if !inWord[text[i]] {
			continue
		}
		start := i
		for i < len(text) && inWord[text[i]] {
			i++
		}
		word := text[start:i]
		// Within a line, -u is more often a command's in a manual than a setting.
		setting := start == 0 || text[start-1] == '\n' || word[0] != '-' && bytes.ContainsAny(text[last:start], "\n=")
		if len(word) >= minToken && isToken(word) || isLogin(word, text[i:], own && setting) {
			return true
		}
		if generated := len(word) >= minToken && isGenerated(word); (generated || own) && isAssignment(text[last:start]) && isValueOf(before, word, generated) {
			return true
		}
		before, last = word, i
	}
	return false
}

var inWord = func() (table [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+/." {
		table[c] = true
	}
	return table
}()

// holdsPrivateKey wants a body after the header, which prose and parsers lack.
func holdsPrivateKey(text []byte) bool {
	for {
		var found bool
		if _, text, found = bytes.Cut(text, []byte(" PRIVATE KEY")); !found {
			return false
		}
		rest, ends := bytes.CutPrefix(bytes.TrimPrefix(text, []byte(" BLOCK")), []byte("-----"))
		rest = bytes.TrimPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte(`\n`))
		if ends && len(rest) > 4 && !slices.ContainsFunc(rest[:4], func(c byte) bool { return !inWord[c] || c == '.' || c == '-' }) &&
			bytes.Contains(rest, []byte("-----END ")) {
			return true
		}
	}
}

const minToken = 20

// tokenPrefixes are those that issuers put on their tokens so that they can be found.
var tokenPrefixes = strings.Fields(`ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- sk-ant- sk-proj- sk_live_ rk_live_ xoxb- xoxp- xapp- npm_ pypi-AgE
	hf_ dop_v1_ hvs. ya29. AGE-SECRET-KEY-1`)

func isToken(word []byte) bool {
	for _, prefix := range tokenPrefixes {
		if word[0] == prefix[0] && bytes.HasPrefix(word, []byte(prefix)) {
			body := word[len(prefix):]
			return longestRun(body) >= 16 && !isPlaceholder(body) || isGenerated(body)
		}
	}
	return false
}

// longestRun measures the longest stretch with no separator, which names lack.
func longestRun(word []byte) (longest int) {
	for part := range bytes.FieldsFuncSeq(word, func(r rune) bool { return r == '_' || r == '-' || r == '.' || r == '/' }) {
		longest = max(longest, len(part))
	}
	return longest
}

// isGenerated reports whether a word mixes digits and letters as no name, path or version does.
func isGenerated(word []byte) bool {
	changes := 0
	for i := 1; i < len(word); i++ {
		if a, b := word[i-1], word[i]; isDigit(a) && isLetter(b) || isLetter(a) && isDigit(b) {
			changes++
		}
	}
	return changes >= 4 && word[0] != '/' && !isPlaceholder(word)
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

var (
	placeholderParts = strings.Fields(`example xxxx your changeme placeholder ...`)
	nonValues        = setOf(`true false null none nil yes no off on string str required optional env file keyring prompt ask pass password secret token`)
)

func isPlaceholder(word []byte) bool {
	lower := strings.ToLower(string(word))
	return nonValues[lower] || slices.ContainsFunc(placeholderParts, func(part string) bool { return strings.Contains(lower, part) })
}

// isAssignment reports whether the text between two words makes the second the value of the first.
func isAssignment(gap []byte) bool {
	for len(gap) > 0 && isPadding(gap[0]) {
		gap = gap[1:]
	}
	return len(gap) > 0 && (gap[0] == '=' || gap[0] == ':' || gap[0] == '>') && !slices.ContainsFunc(gap[1:], func(c byte) bool { return !isPadding(c) })
}

func isPadding(c byte) bool { return c == ' ' || c == '\t' || c == '"' || c == '\'' }

var secretKeys = strings.Fields(`token secret password passwd passphrase apikey accesskey secretkey privatekey keydata bearer auth`)

// isValueOf reports whether a setting's name makes its value a secret.
func isValueOf(name, value []byte, generated bool) bool {
	if len(name) < len("auth") || len(value) < 6 || value[0] == '/' || value[0] == '.' {
		return false
	}
	key := strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r | 0x20
	}, string(name))
	// "auth" and "token" also name a method or a colour, which has no digit.
	weak := strings.HasSuffix(key, "auth") || strings.HasSuffix(key, "token") && len(value) < 12
	return slices.ContainsFunc(secretKeys, func(suffix string) bool { return strings.HasSuffix(key, suffix) }) &&
		(generated || !weak && !isPlaceholder(value))
}
