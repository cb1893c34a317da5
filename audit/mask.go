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
// the flags of particular programs (masktools.go). Both know the names of secrets
// (masknames.go).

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
	case "", "true", "false", "null", "$", "0", "1":
		return nil
	}
	if strings.HasPrefix(value, "$(") || strings.HasPrefix(value, "${") || value[0] == '`' ||
		value[0] == '$' && isUpperName(value[1:]) {
		return nil
	}
	return []span{{start, end}}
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
