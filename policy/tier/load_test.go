package tier

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"
)

// TestTable checks the form of every line, since entries are parsed only when used.
func TestTable(t *testing.T) {
	form := regexp.MustCompile(`^(\t*)(\S+(?: \S+)*?)(?: : ((?:\w+ ?)*)("[^"]+")?)?$`)
	programs := map[string]bool{}
	for _, file := range must(fs.Glob(tableFiles, "table/*")) {
		depth, list := 0, false
		for n, line := range strings.Split(string(must(tableFiles.ReadFile(file))), "\n") {
			if text := strings.TrimSpace(line); text == "" || text[0] == '#' {
				continue
			}
			m := form.FindStringSubmatch(line)
			if m == nil || len(m[1]) > depth+1 || strings.Contains(m[2], " :") {
				t.Errorf("%s:%d: malformed", file, n+1)
				continue
			}
			if depth = len(m[1]); depth == 0 {
				list = line[0] == '('
				for name := range strings.FieldsSeq(m[2]) {
					if programs[name] || lookup(name) == nil {
						t.Errorf("%s:%d: %s is listed twice, or cannot be found", file, n+1, name)
					}
					programs[name] = true
				}
			}
			// A tier left out is R0, which a command must never get by accident.
			if command := !strings.ContainsAny(m[2][:1], "-$("); command && !list && !strings.HasPrefix(m[3], "R") && m[3] != "group" {
				t.Errorf("%s:%d: no tier", file, n+1)
			}
		}
	}
	t.Logf("%d programs and lists", len(programs))
}
