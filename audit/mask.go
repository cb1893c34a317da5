package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// masked stands where a secret was. It does not tell the secret's length.
const masked = "***"

// Secrets are found in two passes, each linear. One knows their look in any
// text (masktext.go). The other knows their place in a command, such as after
// --password, and follows the shell's quoting to find it (maskwords.go), with
// the flags of particular programs (masktools.go).

// span is the bytes [start, end) of some text.
type span struct{ start, end int }

// Mask returns argv with its secrets masked. It does not change argv, but
// returns it if there are none.
func Mask(argv []string) []string {
	out, shared := argv, true
	var c command
	for i, arg := range argv {
		secrets := append(c.secretsInWord(arg, 0), secretsInText(arg)...)
		if len(secrets) == 0 {
			continue
		}
		if shared {
			out, shared = slices.Clone(argv), false
		}
		out[i] = hide(arg, secrets)
	}
	return out
}

// MaskLine returns a shell line with its secrets masked and all else as it was.
func MaskLine(line string) string {
	return hide(line, append(secretsInLine(line, 0), secretsInText(line)...))
}

// MaskText returns prose, such as a reason or an error, with its secrets masked.
func MaskText(text string) string { return hide(text, secretsInText(text)) }

// MaskPath masks the secrets in a file's name that came from a URL: a download
// named with its query, or a link's target. Any other name stays, and no mask
// spans a slash, so the tree cannot use one to hide where a file is.
func MaskPath(path string) string {
	if strings.IndexByte(path, '?') < 0 && strings.IndexByte(path, '@') < 0 {
		return path
	}
	names := strings.Split(path, "/")
	for i, name := range names {
		if i > 1 && names[i-1] == "" && strings.HasSuffix(names[i-2], ":") {
			found, _ := userinfo(name, 0)
			name = hide(name, found)
		}
		query := until(name, 0, "?")
		names[i] = name[:query] + MaskText(name[query:])
	}
	return strings.Join(names, "/")
}

// MaskLabels returns a copy of labels with their secrets masked.
func MaskLabels(labels map[string]string) map[string]string {
	out := maps.Clone(labels)
	for name, value := range out {
		if out[name] = MaskText(value); isSecretName(name) {
			out[name] = hide(value, secretAt(value, 0, len(value)))
		}
	}
	return out
}

func hide(text string, secrets []span) string {
	if len(secrets) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, s := range disjoint(secrets) {
		out.WriteString(text[done:s.start])
		out.WriteString(masked)
		done = s.end
	}
	out.WriteString(text[done:])
	return out.String()
}

// disjoint orders spans and joins those that touch.
func disjoint(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	out := spans[:0]
	for _, s := range spans {
		if last := len(out) - 1; last >= 0 && s.start <= out[last].end {
			out[last].end = max(out[last].end, s.end)
		} else {
			out = append(out, s)
		}
	}
	return out
}

// secretAt returns text[start:end] as a secret, unless it only says where one
// comes from, which a reviewer needs to see.
func secretAt(text string, start, end int) []span {
	value := text[start:end]
	switch value {
	case "", "true", "false", "null", "$":
		return nil
	}
	if strings.HasPrefix(value, "$(") || strings.HasPrefix(value, "${") || value[0] == '`' ||
		value[0] == '$' && isUpperName(value[1:]) {
		return nil
	}
	return []span{{start, end}}
}

// isSecretName reports whether a variable, flag, header or key of this name
// holds a secret. The end decides: TOKEN_FILE and --password-stdin do not.
func isSecretName(name string) bool {
	name = withoutVariant(name)
	for _, end := range [...]string{
		"password", "passwd", "passphrase", "secret", "token", "authorization", "cookie",
		"apikey", "apikeys", "accesskey", "accountkey", "secretkey", "privatekey", "secretkeybase", "authkey", "appkey", "applicationkey",
		"encryptionkey", "masterkey", "licensekey", "subscriptionkey", "functionskey", "secretstring", "vaultsecretid",
		"sshpass", "dbpass", "storepass", "keypass", "requirepass", "masterauth", "mysqlpwd", "oauthsignature", "accesssignature",
	} {
		if _, ok := cutName(name, end); ok {
			return true
		}
	}
	// These are also the ends of ordinary words: bypass, oauth.
	for _, end := range [...]string{"pass", "auth", "pwd", "pw", "psk", "otp", "jwt"} {
		if rest, ok := cutName(name, end); ok && (rest == "" || !isAlphanumeric(rest[len(rest)-1])) {
			return name != "PASS" && name != "PWD" // a test script's counter, and the directory
		}
	}
	if strings.HasSuffix(name, "_PAT") || strings.HasSuffix(name, "_CREDENTIALS") {
		return name != "GOOGLE_APPLICATION_CREDENTIALS" // a file's name
	}
	rest, ok := strings.CutSuffix(name, "_KEY")
	return ok && !slices.Contains([]string{"PUBLIC", "SORT", "CACHE", "PRIMARY", "PARTITION"}, rest[strings.LastIndexByte(rest, '_')+1:])
}

// withoutVariant makes API_TOKEN of API_TOKEN_PROD and API_TOKEN_2.
func withoutVariant(name string) string {
	for name != "" && name[len(name)-1] <= '9' {
		name = name[:len(name)-1]
	}
	if last := strings.LastIndexByte(name, '_'); last >= 0 {
		switch name[last+1:] {
		case "", "PROD", "PRODUCTION", "STAGING", "DEV", "TEST", "LIVE", "OLD", "NEW", "B", "BASE": // and B64, BASE64
			return name[:last]
		}
	}
	return name
}

// cutName removes a lower-case end from a name, whatever its case and dashes.
func cutName(name, end string) (rest string, ok bool) {
	for name != "" && end != "" {
		switch c := name[len(name)-1]; {
		case c|0x20 == end[len(end)-1]:
			end = end[:len(end)-1]
		case c != '-' && c != '_':
			return "", false
		}
		name = name[:len(name)-1]
	}
	return name, end == ""
}

func isNameByte(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '-' }

func isUpperName(s string) bool {
	return s != "" && s[0] > '9' && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

// skipName returns where the name that starts at i ends.
func skipName(text string, i int) int {
	for i < len(text) && isNameByte(text[i]) {
		i++
	}
	return i
}

// skip returns the first place from i whose byte is not in set.
func skip(text string, i int, set string) int {
	for i < len(text) && strings.IndexByte(set, text[i]) >= 0 {
		i++
	}
	return i
}

// until returns the first place from i whose byte is in set, or the end.
func until(text string, i int, set string) int {
	if n := strings.IndexAny(text[i:], set); n >= 0 {
		return i + n
	}
	return len(text)
}
