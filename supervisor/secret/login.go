package secret

import (
	"bytes"
	"encoding/base64"
	"slices"
)

// isLogin reports whether a word and the text after it are an HTTP log-in. If lax, a
// password counts that a human may have chosen.
func isLogin(word, rest []byte, lax bool) bool {
	switch string(word) {
	case "Authorization", "authorization", "AUTHORIZATION", "Proxy-Authorization":
		scheme, rest := nextField(rest)
		value, _ := nextField(rest)
		if bytes.EqualFold(scheme, []byte("basic")) {
			login, _ := base64.StdEncoding.DecodeString(string(value)) // what is not one has no password
			return hasPassword(login, lax)
		}
		return !slices.ContainsFunc(scheme, func(c byte) bool { return !isLetter(c) }) && isRandom(value)
	case "user", "--user", "-u", "proxy-user", "--proxy-user", "-U":
		login, _ := nextField(rest)
		// In YAML it is an account and its group.
		return hasPassword(login, lax && !bytes.HasPrefix(rest, []byte(":")))
	}
	return false
}

// nextField returns the next value on the line, without quotes.
func nextField(text []byte) (field, rest []byte) {
	text = bytes.TrimLeft(text, " \t\"'=:")
	if end := bytes.IndexAny(text[:min(len(text), maxField)], " \t\r\n\"'`"); end >= 0 {
		return text[:end], text[end:]
	}
	return text[:min(len(text), maxField)], nil
}

const maxField = 512

func isRandom(value []byte) bool {
	return len(value) >= minToken && inWord[value[0]] && isGenerated(value)
}

// hasPassword judges user:password.
func hasPassword(login []byte, lax bool) bool {
	_, password, _ := bytes.Cut(login, []byte(":"))
	return isRandom(password) || lax && len(password) > 0 && inWord[password[0]] && !isPlaceholder(password)
}

// holdsLoginURL looks for scheme://user:password@host.
func holdsLoginURL(text []byte, lax bool) bool {
	for {
		var found bool
		if _, text, found = bytes.Cut(text, []byte("://")); !found {
			return false
		}
		if end := bytes.IndexAny(text, "@/ \t\r\n\"'"); end > 0 && text[end] == '@' && hasPassword(text[:end], lax) {
			return true
		}
	}
}

// isURLList reports whether a text begins as git's store of credentials does.
func isURLList(text []byte) bool {
	return bytes.HasPrefix(text, []byte("https://")) || bytes.HasPrefix(text, []byte("http://"))
}
