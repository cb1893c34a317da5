package secret

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

var (
	settingsStems = setOf(`config settings preferences prefs options`)
	// loginHints are parts of the words with which a format that guard does not know may introduce a secret.
	loginHints = strings.Fields(`pass pw secret token key auth cred login user account cookie session psk @`)
)

// isHarmlessSettings reports whether a file is named as settings are, and its whole
// text has no room for a secret. Many tools write their settings owner-only.
func isHarmlessSettings(file string, text []byte) bool {
	stem, _, _ := strings.Cut(strings.TrimPrefix(path.Base(file), "."), ".")
	if !settingsStems[stem] && !strings.HasSuffix(stem, "rc") || bytes.IndexByte(text, 0) >= 0 {
		return false
	}
	lower := strings.ToLower(string(text))
	if slices.ContainsFunc(loginHints, func(hint string) bool { return strings.Contains(lower, hint) }) {
		return false
	}
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r > 127 || !inWord[r] }) {
		if longestRun(word) >= 16 || isGenerated(word) {
			return false
		}
	}
	return true
}
