package shell

import (
	"path"
	"slices"
	"strings"
)

// ClaudeLine returns the line that the model wrote, if line is the wrapper
// that Claude Code puts around a Bash tool call:
//
//	source SNAPSHOT … && eval 'LINE' < /dev/null && pwd -P >| /tmp/claude-XXXX-cwd
//
// Anyone can write such a wrapper and its snapshot, so no safety may rest on
// the answer: it only says which part is worth showing and judging up front.
func ClaudeLine(line string) (inner string, ok bool) {
	if !strings.Contains(line, "pwd -P") {
		return "", false
	}
	s, err := Parse(line)
	n := len(s.Commands)
	if err != nil || n < 2 || len(s.Opaque) > 0 || s.Commands[n-1].Source != "pwd -P" {
		return "", false
	}
	eval, literal := Texts(s.Commands[n-2].Words)
	if !literal || len(eval) < 2 || eval[0] != "eval" || len(eval) > 2 && !slices.Equal(eval[2:], []string{"<", "/dev/null"}) {
		return "", false
	}
	for i, c := range s.Commands[:n-2] {
		if !prepares(c, i == 0) {
			return "", false
		}
	}
	files := slices.DeleteFunc(s.Redirects, func(r Redirect) bool { return r.Path.Text == "/dev/null" })
	if len(files) != 1 || !matches("claude-*-cwd", files[0].Path) || slices.ContainsFunc(s.Assignments, foreign) {
		return "", false
	}
	return eval[1], true
}

// prepares reports whether c is one of the wrapper's steps before its eval.
func prepares(c Command, first bool) bool {
	argv, literal := Texts(c.Words)
	if argv[0] == "builtin" && len(argv) > 1 {
		argv = argv[1:]
	}
	switch argv[0] {
	case "source":
		return first && literal && len(argv) == 2
	case "true", ":", "shopt", "setopt", "unalias", "unset":
		return literal
	case "[", "test":
		return len(argv) > 1 && (argv[1] == "-n" || argv[1] == "-z")
	case "export":
		return len(argv) == 2 && !foreign(Assignment{Word: Word{Text: argv[1]}})
	}
	return false
}

// foreign reports whether a variable is none of the wrapper's own.
func foreign(a Assignment) bool {
	name, _, _ := strings.Cut(a.Word.Text, "=")
	return !strings.HasPrefix(name, "CLAUDE") && !slices.Contains([]string{"TMPDIR", "TMPPREFIX", "TEMP", "TMP", "BUN_OPTIONS"}, name)
}

// ClaudeSnapshot reports whether line looks like the script with which Claude
// Code records the user's shell once per run. That script sources start-up
// files and writes the snapshot, so it is never read-only. As with ClaudeLine,
// anyone can write one: what it executes and opens must still be judged.
func ClaudeSnapshot(line string) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(line), "\n")
	if !strings.HasPrefix(first, "SNAPSHOT_FILE=") {
		return false
	}
	s, err := Parse(first)
	return err == nil && len(s.Commands) == 0 && len(s.Assignments) == 1 && matches("snapshot-*.sh", s.Assignments[0].Word)
}

func matches(pattern string, file Word) bool {
	ok, err := path.Match(pattern, path.Base(file.Text))
	return ok && err == nil && !file.Expands
}
