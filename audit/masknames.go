package audit

import (
	"slices"
	"strings"
)

// isSecretName reports whether a variable, flag, header or key of this name
// holds a secret. The end decides: TOKEN_FILE and --password-stdin do not.
func isSecretName(name string) bool {
	name = withoutVariant(name)
	for _, end := range [...]string{
		"password", "passwd", "passphrase", "secret", "token", "authorization", "cookie",
		"apikey", "apikeys", "accesskey", "accountkey", "secretkey", "privatekey", "secretkeybase", "authkey", "appkey", "applicationkey",
		"encryptionkey", "masterkey", "licensekey", "activationkey", "subscriptionkey", "functionskey", "secretstring", "vaultsecretid",
		"sshpass", "dbpass", "storepass", "keypass", "requirepass", "masterauth", "mysqlpwd", "oauthsignature", "accesssignature",
		"passcode", "tokencode", "mnemonic", "seedphrase", "secretvalue", "clientassertion", "creds",
	} {
		if _, ok := cutName(name, end); ok {
			return true
		}
	}
	// These are also the ends of ordinary words: bypass, oauth.
	for _, end := range [...]string{"pass", "auth", "pwd", "pw", "psk", "otp", "jwt"} {
		if rest, ok := cutName(name, end); ok && beginsWord(name, len(rest)) && !strings.EqualFold(name, "OAuth") {
			return name != "PWD" // the directory
		}
	}
	if rest, ok := strings.CutSuffix(name, "PASS"); ok {
		return isUpperName(rest) && !strings.HasSuffix(rest, "BY") && !strings.HasSuffix(rest, "ASK") && !strings.HasSuffix(rest, "COM")
	}
	if strings.HasSuffix(name, "_PAT") || strings.HasSuffix(name, "_CREDENTIALS") {
		return name != "GOOGLE_APPLICATION_CREDENTIALS" // a file's name
	}
	rest, ok := strings.CutSuffix(name, "_KEY")
	return ok && !slices.Contains([]string{"PUBLIC", "SORT", "CACHE", "PRIMARY", "PARTITION"}, rest[strings.LastIndexByte(rest, '_')+1:])
}

// isSecretFile knows a file that holds one secret and no more: ~/.vault-token, password.txt.
func isSecretFile(path string) bool {
	name := strings.TrimSuffix(strings.TrimPrefix(path[strings.LastIndexByte(path, '/')+1:], "."), ".txt")
	return name == "pgpass" || !strings.Contains(name, ".") && isSecretName(name)
}

// beginsWord reports whether a word of a name begins at i: db_pass, dbPass.
func beginsWord(name string, i int) bool {
	return i == 0 || !isAlphanumeric(name[i-1]) || classOf(name[i-1]) == 'a' && classOf(name[i]) == 'A'
}

// classOf returns a, A or 0 for a byte of that kind, and any other as it is.
func classOf(c byte) byte {
	switch {
	case c-'a' < 26:
		return 'a'
	case c-'A' < 26:
		return 'A'
	case c-'0' < 10:
		return '0'
	}
	return c
}

// hintsAtSecret reports whether a name may be a secret's, which its value must
// then bear out: key, routing_key, TOKEN_READONLY.
func hintsAtSecret(name string) bool {
	lower := strings.ToLower(name)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower, word) })
	}
	return (has("key", "token", "secret", "pass", "auth", "cred", "crypt", "salt", "login") || strings.Contains(name, "_SESSION")) &&
		!has("pub", "cache", "idempot", "author", "hash", "sha", "fingerprint") && !strings.HasSuffix(lower, "id")
}

// keyAt returns the text from i if it looks generated: lower-case hex, a UUID, or
// letters and digits that change their kind more often than words do.
func keyAt(text string, i int) []span {
	const shortest, shortestHex = 20, 32
	end, changes := i, 0
	for ; end < len(text) && (isNameByte(text[end]) || end > i && (text[end] == '+' || text[end] == '/')); end++ {
		if end > i && isAlphanumeric(text[end-1]) && isAlphanumeric(text[end]) && classOf(text[end-1]) != classOf(text[end]) {
			changes++
		}
	}
	value := text[i:end]
	if len(value) < shortest || strings.HasPrefix(text[end:], ".") { // a file's name
		return nil
	}
	hex := len(value) >= shortestHex && strings.Trim(strings.TrimPrefix(value, "0x"), "0123456789abcdef-") == ""
	// A fingerprint is in upper case.
	if hex && changes > 0 || 5*changes >= 2*len(value) && value != strings.ToUpper(value) {
		return []span{{i, skip(text, end, "=")}}
	}
	return nil
}

// withoutVariant makes API_TOKEN of API_TOKEN_PROD and API_TOKEN_2.
func withoutVariant(name string) string {
	for name != "" && name[len(name)-1] <= '9' {
		name = name[:len(name)-1]
	}
	if last := strings.LastIndexByte(name, '_'); last >= 0 {
		switch name[last+1:] {
		case "", "PROD", "PRODUCTION", "STAGING", "DEV", "TEST", "LIVE", "OLD", "NEW", "ADMIN", "ROOT", "RO", "RW", "READONLY", "B", "BASE": // and B64, BASE64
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
