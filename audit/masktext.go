package audit

import "strings"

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
