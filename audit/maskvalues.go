package audit

import (
	"slices"
	"strings"
)

// namedValue finds the value in name=value, name = "value", "name": "value"
// and Header-Name: value, if the name is that of a secret.
func namedValue(text string, at span) (found []span, next int) {
	name := text[at.start:at.end]
	afterQuote := skip(text, at.end, `\]`+quotes)
	sign := skip(text, afterQuote, blanks)
	if sign < len(text) && (text[sign] == ',' || text[sign] == '\n') {
		return pairedValue(text, at, sign)
	}
	if sign == len(text) || strings.IndexByte("=:>%", text[sign]) < 0 {
		return nil, at.end
	}
	var before byte
	if at.start > 0 {
		before = text[at.start-1]
	}
	if !isSecretName(name) && !isSecretParameter(before, name, text[sign:]) {
		return hintedValue(text, at, sign)
	}
	switch rest := text[sign:]; {
	case rest[0] == '>' && before == '<' && sign == at.end: // XML
		if end := until(text, sign+1, "<\n"); strings.HasPrefix(text[end:], "</") {
			return secretAt(text, sign+1, end), end
		}
		return nil, at.end
	case strings.HasPrefix(rest, "%3D"): // a URL in a URL
		end := until(text, sign, valueEnds)
		return secretAt(text, sign+len("%3D"), end), end
	case rest[0] == '>' || rest[0] == '%':
		return nil, at.end
	case strings.HasPrefix(rest, "=>") || strings.HasPrefix(rest, ":="):
		sign++
	case strings.HasPrefix(rest, "=(") && name == "auth": // Python's ("name", "password")
		near := text[:min(len(text), sign+longestLogin)]
		if sign = until(near, sign, ",)"); sign == len(near) || near[sign] != ',' {
			return nil, at.end
		}
	}
	start := skip(text, sign+1, blanks)
	opening := skip(text, start, `\`)
	tight := sign == skip(text, at.end, "]") && start == sign+1
	switch {
	case opening == len(text) || text[start] == '=' || text[start] == text[sign]: // == and ::
	case strings.IndexByte(quotes, text[opening]) >= 0:
		if afterQuote == at.end && isOpenAt(text, at.start, text[opening]) {
			break // the quote closes a search pattern: grep 'token=' file
		}
		return quotedValue(text, start, opening)
	case text[sign] == '=' && tight:
		end := until(text, start, valueEnds)
		return secretAt(text, start, end), end
	case text[sign] == ':' && sign == at.end && before != '/' && isSecretKey(name, before):
		return headerValue(text, name, start)
	case text[sign] == ':' && afterQuote > at.end && text[start]-'0' < 10: // a number in JSON
		end := skipName(text, start)
		return secretAt(text, start, end), end
	case start > sign+1 && afterQuote == at.end && len(name) > len("auth") && beginsLine(text, at.start):
		// A header, or a line of YAML or INI, has one word. Prose and code have more.
		if end := until(text, start, valueEnds); end == len(text) || strings.IndexByte("\r\n"+quotes, text[end]) >= 0 {
			return secretAt(text, start, end), end
		}
	}
	return hintedValue(text, at, sign)
}

// hintedValue finds a generated value after the sign of a name that is not enough by itself.
func hintedValue(text string, at span, sign int) (found []span, next int) {
	if found = keyAt(text, skip(text, sign+1, blanks+quotes+`\`)); found != nil && hintsAtSecret(text[at.start:at.end]) {
		return found, found[0].end
	}
	return nil, at.end
}

// pairedValue finds the value of a secret whose name is itself a value, from the
// comma or newline after that: {"name": "DB_PASSWORD", "value": "x"}, define("DB_PASSWORD", "x").
func pairedValue(text string, at span, i int) (found []span, next int) {
	name, start := text[at.start:at.end], skip(text, i+1, " \t\n\\")
	key := span{start: skip(text, start, quotes)}
	key.end = skipName(text, key.start)
	_, isValue := cutName(text[key.start:key.end], "value")
	sign := skip(text, key.end, `\`+quotes)
	switch {
	case isValue && sign < len(text) && (text[sign] == ':' || text[sign] == '=') && isSecretName(name):
		start = skip(text, sign+1, blanks)
		if found, next = stringAt(text, start); next == start {
			next = until(text, start, valueEnds+",")
			found = secretAt(text, start, next)
		}
		return found, next
	case text[i] == ',' && strings.HasSuffix(strings.TrimRight(text[:at.start], `\`+quotes), "(") && isUpperName(name) && isSecretName(name):
		return stringAt(text, skip(text, i+1, blanks))
	}
	return nil, at.end
}

// argument finds the secret in a call: set_password("x"), login("name", "x").
func argument(text string, at span) (found []span, next int) {
	name := text[at.start:at.end]
	if _, ok := cutName(name, "password"); ok && !strings.HasPrefix(name, "get") {
		return stringAt(text, at.end+1)
	}
	if name == "login" || name == "auth" || strings.HasSuffix(name, "BasicAuth") {
		near := text[:min(len(text), at.end+longestLogin)]
		if comma := until(near, at.end, ",)"); comma < len(near) && near[comma] == ',' {
			found, _ = stringAt(text, skip(near, comma+1, blanks))
		}
	}
	return found, at.end
}

// stringAt is quotedValue, if a whole string begins at i. The quote that closes a
// search pattern begins none: grep "set_password(" file.
func stringAt(text string, i int) (found []span, next int) {
	near := text[:min(len(text), i+longestLogin)]
	if opening := skip(near, i, `\`); opening+1 < len(near) && strings.IndexByte(quotes, near[opening]) >= 0 && strings.IndexByte(" ;|", near[opening+1]) < 0 {
		if found, next = quotedValue(near, i, opening); next < len(near) && near[next] != '\n' {
			return found, next
		}
	}
	return nil, i
}

// beginsLine reports whether only indentation lies between i and the start of a
// line or a quoted text.
func beginsLine(text string, i int) bool {
	before := strings.TrimRight(text[:i], blanks)
	return before == "" || before[len(before)-1] == '\n' || len(before) == i && strings.IndexByte(quotes, text[i-1]) >= 0
}

// isSecretParameter knows names that mean a secret only in a URL's query.
func isSecretParameter(before byte, name, rest string) bool {
	if before != '?' && before != '&' {
		return false
	}
	switch name = strings.ToLower(name); name {
	case "key", "sig", "pwd", "appid", "ticket", "sessionid":
		return true
	case "code": // OAuth's, and not a country's
		return skipName(rest, 1) > 12
	}
	return strings.HasSuffix(name, "signature") || strings.HasSuffix(name, "credential")
}

// isSecretKey tells a header or a YAML key from prose ("auth: fix the token").
func isSecretKey(name string, before byte) bool {
	name = strings.ToLower(name)
	return strings.ContainsAny(name, "-_") || name == "authorization" || name == "apikey" ||
		name == "password" || name == "cookie" && before != ' '
}

// isOpenAt reports whether the word around i, or the one before, began with quote.
func isOpenAt(text string, i int, quote byte) bool {
	const reach = 32
	near := text[max(0, i-reach):i]
	open := strings.LastIndexByte(near, quote)
	return open >= 0 && (open == 0 || near[open-1] == ' ')
}

// quotedValue finds the value after the quote at opening, whose backslashes
// begin at start. It ends with the same, or with its line.
func quotedValue(text string, start, opening int) (found []span, next int) {
	quote, end := text[start:opening+1], opening+1
	if strings.HasPrefix(text[end:], `"'"`) || strings.HasPrefix(text[end:], `\''`) {
		return nil, end // a quoted quote: the word is read again without the outer ones
	}
	for ; end < len(text) && text[end] != '\n' && !strings.HasPrefix(text[end:], quote); end++ {
		if text[end] == '\\' && end+1 < len(text) {
			end++
		}
	}
	return secretAt(text, opening+1, end), end
}

// isSQLPassword reports whether text ends as SQL does before a password.
func isSQLPassword(text string) bool {
	const reach = 120
	ends := func(word string) bool { return strings.EqualFold(text[max(0, len(text)-len(word)):], word) }
	if !ends(" by") && !ends(" password") {
		return false
	}
	near := strings.ToLower(text[max(0, len(text)-reach):])
	near, ok := strings.CutSuffix(near, " password")
	if !ok {
		return strings.Contains(near, "identified ")
	}
	return slices.ContainsFunc([]string{"create user ", "alter user ", "create role ", "alter role ", " with", " login", " encrypted"}, func(phrase string) bool {
		return strings.HasSuffix(near, phrase) || phrase[0] != ' ' && strings.Contains(near, phrase)
	})
}

// sqlPassword finds what follows the keyword. Only Oracle's has no quotes, and
// prose has the same words in lower case.
func sqlPassword(text string, keyword span) (found []span, next int) {
	start := keyword.end + 1
	switch rest := text[start:]; {
	case strings.HasPrefix(rest, "'"):
		return quotedValue(text, start, start)
	case strings.HasSuffix(text[:keyword.end], "IDENTIFIED BY") && strings.HasPrefix(strings.TrimLeft(rest, `\`), `"`):
		return stringAt(text, start)
	case strings.HasSuffix(text[:keyword.end], "IDENTIFIED BY") && !strings.HasPrefix(rest, "PASSWORD ") && !strings.HasPrefix(rest, "RANDOM "):
		end := until(text, start, valueEnds)
		return secretAt(text, start, end), end
	}
	return namedValue(text, keyword)
}

// headerValue finds a header's credentials, and leaves their scheme to be read.
func headerValue(text, name string, start int) (found []span, next int) {
	end := until(text, start, valueEnds)
	switch scheme := strings.ToLower(text[start:end]); {
	case strings.EqualFold(name, "cookie") || scheme == "digest" || strings.HasPrefix(scheme, "aws4-"):
		end = until(text, start, "\r\n\\"+quotes)
	case scheme == "bearer" || scheme == "basic" || scheme == "token" || scheme == "apikey" || scheme == "oauth2" ||
		strings.EqualFold(name, "authorization") && !strings.ContainsAny(scheme, "0123456789$") && strings.HasPrefix(text[end:], " "):
		start = skip(text, end, blanks)
		end = until(text, start, valueEnds)
	}
	return secretAt(text, start, end), end
}
