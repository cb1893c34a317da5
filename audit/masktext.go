package audit

import (
	"slices"
	"strings"
)

const (
	quotes = `"'`
	blanks = " \t"
	// valueEnds end a value that has no quotes of its own.
	valueEnds = " \t\r\n\"'`\\&;|<>()"
)

// secretsInText finds what looks like a secret wherever it stands.
//
// It goes from name to name. Each finder returns how far it has judged, and
// that text is not read again, which keeps the pass linear.
func secretsInText(text string) (secrets []span) {
	for i := 0; i < len(text); {
		if !isNameByte(text[i]) {
			i++
			continue
		}
		name := span{i, skipName(text, i)}
		var found []span
		switch rest := text[name.end:]; {
		case strings.HasSuffix(text[i:name.end], "-----BEGIN"):
			found, i = privateKey(text, name.end)
		case strings.HasPrefix(rest, "://"):
			found, i = secretsInURL(text, name.end+len("://"))
		case strings.HasPrefix(rest, "(") && strings.HasSuffix(text[:name.end], "@tcp"):
			found, i = passwordBefore(text, name.start-1), name.end
		case strings.HasSuffix(text[:name.end], "oracle:thin") && rest != "":
			found, i = (&tool{divider: "/", embeds: true}).embedded(rest[1:min(len(rest), longestLogin)]), name.end
			for j := range found {
				found[j] = span{found[j].start + i + 1, found[j].end + i + 1}
			}
		case text[i:name.end] == "Bearer" && strings.HasPrefix(rest, " "):
			found, i = bearer(text, name.end+1)
		case isKeyShaped(text[i:name.end]) || isDottedKey(text, name):
			found, i = keyShaped(text, name)
		case strings.HasPrefix(rest, " ") && isSQLPassword(text[:name.end]):
			found, i = sqlPassword(text, name)
		case strings.HasPrefix(rest, "("):
			found, i = argument(text, name)
		default:
			found, i = namedValue(text, name)
		}
		secrets = append(secrets, found...)
	}
	return secrets
}

// privateKey finds the body of a PEM block, from just after its BEGIN.
func privateKey(text string, i int) (found []span, next int) {
	label := until(text, i, "-\n")
	if !strings.Contains(text[i:label], "PRIVATE KEY") {
		return nil, i
	}
	start := skip(text, label, "-")
	// The body stops at a quote too: grep for the header has no END to find.
	end := start
	for end < len(text) && !strings.HasPrefix(text[end:], "-----") && strings.IndexByte("\"'`;|&$", text[end]) < 0 {
		end++
	}
	if !strings.HasPrefix(text[end:], "-----END") {
		// A key that was cut short is told from a command by its long words.
		const shortestLine = 16
		for end = start; ; {
			line := skip(text, end, " \t\r\n")
			lineEnd := until(text, line, " \t\r\n;|&$-"+quotes)
			if lineEnd-line < shortestLine {
				break
			}
			end = lineEnd
		}
	}
	return secretAt(text, start, end), end
}

// longestLogin bounds the search for the other end of name:password@.
const longestLogin = 160

// secretsInURL finds those before a URL's query, from just after its "://".
func secretsInURL(text string, i int) (found []span, next int) {
	// Whoever knows the rest of such a path can post there.
	for _, service := range [...]string{
		"hooks.slack.com/services/", "hooks.slack.com/triggers/", "discord.com/api/webhooks/", "discordapp.com/api/webhooks/",
		"api.telegram.org/bot", "hooks.zapier.com/hooks/", ".webhook.office.com/",
		".infura.io/v3/", ".g.alchemy.com/v2/", "a.rtmp.youtube.com/live2/",
	} {
		start := i
		if service[0] == '.' {
			start = skipName(text, i)
		}
		if strings.HasPrefix(text[start:], service) {
			start += len(service)
			end := until(text, start, valueEnds+"?")
			return secretAt(text, start, end), end
		}
	}
	if found, next = userinfo(text, i); next > i {
		return found, next
	}
	// A password that should have been escaped: what follows the colon is no port.
	near := text[:min(len(text), i+longestLogin)]
	colon := skipName(near, i)
	at := until(near, colon, "@ \t\r\n")
	if at == len(near) || near[at] != '@' || near[colon] != ':' || strings.IndexByte("/$?{\"'", near[skip(near, colon+1, "0123456789")]) >= 0 {
		return nil, i
	}
	return secretAt(text, colon+1, at), at
}

// passwordBefore finds the one in Go's form of a database's address,
// name:password@tcp(host), from its @.
func passwordBefore(text string, at int) []span {
	start := max(0, at-longestLogin)
	start += strings.LastIndexAny(text[start:at], " =\n"+quotes) + 1
	return secretAt(text, min(until(text[:at], start, ":")+1, at), at)
}

// bearer finds a token under any header, unless it is a word of prose.
func bearer(text string, i int) (found []span, next int) {
	end := until(text, i, valueEnds)
	if !strings.ContainsAny(text[i:end], "0123456789") {
		return nil, i
	}
	return secretAt(text, i, end), end
}

// userinfo finds the password in a URL, from just after its "://", or a user
// name so long that it is a token.
func userinfo(text string, i int) (found []span, next int) {
	const longestUser = 19
	at := strings.LastIndexByte(text[i:until(text, i, "/ \t\r\n\"'")], '@')
	if at < 0 {
		return nil, i
	}
	user, password, _ := strings.Cut(text[i:i+at], ":")
	if len(user) > longestUser {
		return secretAt(text, i, i+at), i + at
	}
	return secretAt(text, i+at-len(password), i+at), i + at
}

// isKeyShaped knows the prefixes that issuers give their keys.
func isKeyShaped(name string) bool {
	const shortest = 20
	if len(name) < shortest {
		return false
	}
	if strings.HasPrefix(name, "AKIA") || strings.HasPrefix(name, "ASIA") {
		return len(name) == shortest && isUpperName(name)
	}
	if rest, ok := strings.CutPrefix(name, "dapi"); ok {
		return keyAt(rest, 0) != nil
	}
	for _, prefix := range []string{
		"sk-", "sk_live_", "sk_test_", "rk_live_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",
		"glpat-", "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-", "AIza", "npm_", "pypi-", "hf_", "dop_v1_",
		"dckr_pat_", "AGE-SECRET-KEY-", "eyJ", "GOCSPX-", "shpat_", "shpss_", "glrt-", "gldt-", "glptt-", "glsa_", "gsk_", "xai-",
		"tskey-", "lin_api_", "ntn_", "sbp_", "sntrys_", "sntryu_", "rubygems_", "pul-", "ATATT", "PMAK-", "r8_", "pplx-", "nvapi-", "xoxe-",
		"figd_", "sb_secret_", "pscale_", "tvly-", "pcsk_", "lsv2_", "glc_", "glcbt-", "shpca_", "sq0atp-", "sq0csp-", "bkua_", "fo1_",
		"NRAK-", "xkeysib-", "rk_test_", "ops_eyJ", "LS0tLS1CRUdJTi", // the last is a PEM block in base64
	} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return looksRandom(rest)
		}
	}
	return false
}

// isDottedKey knows the prefixes that end in a dot.
func isDottedKey(text string, at span) bool {
	switch text[at.start:at.end] {
	case "SG", "ya29", "hvs", "hvb":
		return strings.HasPrefix(text[at.end:], ".") && looksRandom(text[at.end+1:skipName(text, at.end+1)])
	}
	return false
}

// looksRandom tells a key from a name like npm_config_registry, by a long run
// of letters and digits that is not one lower-case word.
func looksRandom(s string) bool {
	for run := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == '-' || r == '_' }) {
		if len(run) >= 16 || len(run) >= 8 && strings.ContainsAny(run, "0123456789") && run != strings.ToLower(run) {
			return true
		}
	}
	return false
}

// keyShaped takes a key with, for a JSON web token and the like, its other parts.
func keyShaped(text string, key span) (found []span, next int) {
	dotted := strings.HasPrefix(text[key.start:], "eyJ") || isDottedKey(text, key)
	for dotted && strings.HasPrefix(text[key.end:], ".") {
		key.end = skipName(text, key.end+1)
	}
	return []span{key}, key.end
}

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
