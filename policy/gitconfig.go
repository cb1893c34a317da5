package policy

import (
	"errors"
	"regexp"
	"strings"
	"sync"
)

// gitItem matches the next thing in a git configuration: space or a comment, a
// section with its subsection, or a key with its value. What git would read in
// some other way does not match.
var gitItem = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[ \t\n]+|[#;][^\n]*` +
		`|\[([A-Za-z0-9.-]+)(?:[ \t]+"((?:[^"\\\n]|\\.)*)")?\]` +
		`|([A-Za-z][A-Za-z0-9-]*)[ \t]*(?:=((?:[^"\\\n#;]|\\[ntb"\\\n]|"(?:[^"\\\n]|\\[ntb"\\\n])*")*))?(?:[#;][^\n]*)?(?:\n|$))`)
})

// GitSettings lists the settings of a git configuration as `git config --list`
// does, but that an = in a key is %3D, so that no key passes for a harmless one.
func GitSettings(data []byte) ([]string, error) {
	rest := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	if strings.ContainsAny(rest, "\x00\r") {
		return nil, errors.New("not text")
	}
	unquoteValue := strings.NewReplacer("\\\n", "", `\n`, "\n", `\t`, "\t", `\b`, "\b", `\"`, `"`, `\\`, `\`, `"`, "")
	unquoteName := strings.NewReplacer(`\\`, `\`, `\`, "")
	var all []string
	for section := ""; rest != ""; {
		m := gitItem().FindStringSubmatch(rest)
		if m == nil || len(section) > maxKeyLength {
			return nil, errors.New("not a git configuration")
		}
		rest = rest[len(m[0]):]
		switch name, subsection, key, value := m[1], m[2], m[3], m[4]; {
		case name != "":
			if section = strings.ToLower(name) + "."; strings.HasSuffix(m[0], `"]`) {
				section += strings.ReplaceAll(unquoteName.Replace(subsection), "=", "%3D") + "."
			}
		case key != "":
			all = append(all, section+strings.ToLower(key)+"="+unquoteValue.Replace(strings.Trim(value, " \t")))
		}
	}
	return all, nil
}
