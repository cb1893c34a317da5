package claude

import (
	"slices"
	"strings"
)

// ownProcess is what the client could read its log-in variables from.
var ownProcess = []string{"/proc/**/environ", "/proc/**/mem"}

// ownState is what the client runs or obeys later, and writes for itself unasked.
var ownState = []string{"rm-guard/**", "jobs/*/*.json", "daemon/**", "daemon.json", "ide/**", "remote-settings.json"}

// keepPrivate has the client refuse its file tools, mentions and imports the files
// that only it may read or write. Flags and settings can switch hooks off, and managed
// settings the permission rules of --settings, but nothing overrides this flag.
func (l *Launch) keepPrivate() {
	if len(l.Private) == 0 {
		return
	}
	var rules []string
	for _, glob := range slices.Concat(l.Private, ownProcess) {
		rules = append(rules, "Read(/"+strings.Map(plain, glob)+")")
	}
	for _, glob := range ownState {
		rules = append(rules, "Edit(/"+strings.Map(plain, l.absolute(l.configDir()))+"/"+glob+")")
	}
	// The client starts itself anew with the arguments that it has.
	if flag := "--disallowedTools=" + strings.Join(rules, ","); !slices.Contains(l.flags(), flag) {
		l.Args = slices.Insert(l.Args, 0, flag)
	}
}

// plain puts a wildcard for a character that would end a rule or change its meaning.
func plain(r rune) rune {
	if strings.ContainsRune(`()[]\,`, r) {
		return '*'
	}
	return r
}
