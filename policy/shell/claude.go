package shell

import (
	"slices"
	"strings"
)

// ClaudeLine returns the line that the model wrote, if line is the wrapper
// that Claude Code puts around a Bash tool call:
//
//	source SNAPSHOT … && eval 'LINE' < /dev/null && pwd -P >| /tmp/claude-XXXX-cwd
//
// The steps before the eval change from release to release, and the snapshot can
// hold anything, so they are not looked at. No safety may rest on the answer: it
// only says which part is worth showing and judging up front.
func ClaudeLine(line string) (inner string, ok bool) {
	start := strings.Index(line, " && eval ")
	if start < 0 || !strings.HasSuffix(line, "-cwd") {
		return "", false
	}
	s, err := Parse(line[start+len(" && "):])
	if err != nil || len(s.Commands) != 2 || s.Commands[1].Source != "pwd -P" {
		return "", false
	}
	eval, literal := Texts(s.Commands[0].Words)
	files := slices.DeleteFunc(s.Redirects, func(r Redirect) bool { return r.Path.Text == "/dev/null" })
	if !literal || len(files) != 1 || len(eval) < 2 || len(eval) > 2 && !slices.Equal(eval[2:], []string{"<", "/dev/null"}) {
		return "", false
	}
	return eval[1], true
}
