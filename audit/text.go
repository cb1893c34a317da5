package audit

import (
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable returns s with everything that a terminal would act on or hide
// spelled out: control characters, bidi marks and bytes that are not UTF-8.
func Printable(s string) string {
	if isPrintable(s) {
		return s
	}
	return string(appendEscaped(nil, s, ""))
}

// Quote returns a printable line that a shell splits into exactly argv.
func Quote(argv []string) string {
	var line []byte
	for i, arg := range argv {
		if i > 0 {
			line = append(line, ' ')
		}
		assignment := i == 0 && strings.Contains(arg, "=")
		switch {
		case isBare(arg) && !assignment:
			line = append(line, arg...)
		case isPrintable(arg):
			line = append(line, "'"+strings.ReplaceAll(arg, "'", `'\''`)+"'"...)
		default:
			line = append(appendEscaped(append(line, "$'"...), arg, `'\`), '\'')
		}
	}
	return string(line)
}

func isBare(word string) bool {
	for i := range len(word) {
		if !isAlphanumeric(word[i]) && strings.IndexByte("-_./=:,+@%", word[i]) < 0 {
			return false
		}
	}
	return word != ""
}

func isAlphanumeric(c byte) bool { return c|0x20-'a' < 26 || c-'0' < 10 }

func isPrintable(s string) bool {
	for _, r := range s {
		if (r < ' ' || r > '~') && (r == utf8.RuneError || !strconv.IsPrint(r)) {
			return false
		}
	}
	return true
}

// appendEscaped writes s as a shell's $'…' reads it, with a backslash before
// each character of special. Bytes, unlike \u, mean the same in every locale.
func appendEscaped(out []byte, s, special string) []byte {
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch named := strings.IndexRune("\n\t\r", r); {
		case named >= 0:
			out = append(out, '\\', "ntr"[named])
		case !isPrintable(s[:size]):
			for i := range size {
				out = hex.AppendEncode(append(out, `\x`...), []byte{s[i]})
			}
		case strings.ContainsRune(special, r):
			out = append(out, '\\', s[0])
		default:
			out = append(out, s[:size]...)
		}
		s = s[size:]
	}
	return out
}

// Text is a string that keeps its exact bytes in JSON, as the log's strings do.
type Text string

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) { return []byte(toUnicode(string(t))), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(text []byte) error {
	*t = Text(fromUnicode(string(text)))
	return nil
}

// byteMark precedes two hex digits that stand for one byte in a JSON string.
const byteMark = "\uFFFD"

// toUnicode makes any bytes fit a JSON string without loss. A byte that is not
// UTF-8 becomes byteMark and its hex, and so does each byte of a real byteMark.
func toUnicode(s string) string {
	if utf8.ValidString(s) && strings.IndexByte(s, byteMark[0]) < 0 {
		return s
	}
	var out []byte
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError {
			size = 1
			out = hex.AppendEncode(append(out, byteMark...), []byte{s[0]})
		} else {
			out = append(out, s[:size]...)
		}
		s = s[size:]
	}
	return string(out)
}

// fromUnicode undoes toUnicode.
func fromUnicode(s string) string {
	if !strings.Contains(s, byteMark) {
		return s
	}
	var out []byte
	for {
		before, after, found := strings.Cut(s, byteMark)
		out = append(out, before...)
		if !found {
			return string(out)
		}
		if b, err := hex.DecodeString(after[:min(2, len(after))]); err == nil && len(b) == 1 {
			out, s = append(out, b[0]), after[2:]
		} else {
			out, s = append(out, byteMark...), after
		}
	}
}
