package shell

import (
	"path"
	"strings"
)

// An Invocation is what a shell's arguments tell it to run.
type Invocation struct {
	// Operands holds the line or the script, and then its arguments. With
	// none, the shell reads its commands from standard input.
	Operands []Word
	// Inline is set when the first operand is a line (-c).
	Inline bool
	// Unusual is set when an option changes what the line means or runs other code first.
	Unusual bool
}

// IsShell reports whether a program, given by name or path, is a shell of the Bourne family.
func IsShell(program string) bool {
	switch strings.TrimPrefix(path.Base(program), "-") {
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "rbash":
		return true
	}
	return false
}

// Invoke reads a shell's arguments, argv[0] excluded.
func Invoke(args []Word) Invocation {
	var in Invocation
	stdin, values := false, 0
	for ; len(args) > 0; args = args[1:] {
		arg := args[0].Text
		if values == 0 && (arg == "--" || arg == "-") {
			args = args[1:]
			break
		}
		if values == 0 && strings.IndexAny(arg, "-+") != 0 {
			break
		}
		switch {
		case values > 0:
			values--
			in.Unusual = in.Unusual || !plainOption(arg)
		case arg == "--rcfile" || arg == "--init-file":
			values, in.Unusual = 1, true
		case strings.HasPrefix(arg, "--"):
			in.Unusual = in.Unusual || !plainOption(arg[2:])
		default:
			in.Inline = in.Inline || strings.Contains(arg, "c")
			stdin = stdin || strings.Contains(arg, "s")
			values = strings.Count(arg, "o") + strings.Count(arg, "O")
			in.Unusual = in.Unusual || strings.Trim(arg[1:], "cefilnouvxCE") != ""
		}
	}
	if in.Inline || !stdin {
		in.Operands = args
	}
	return in
}

func plainOption(name string) bool {
	switch name {
	case "errexit", "nounset", "pipefail", "xtrace", "verbose", "noglob", "noclobber", "login", "noprofile", "norc", "posix":
		return true
	}
	return false
}

// Line returns the line that argv gives a shell to run, as in `bash -lc LINE`
// or `sh -e -c -- LINE`. A line that is only an eval of literal words is
// replaced by what it evaluates.
func Line(argv []string) (line string, ok bool) {
	if len(argv) == 0 || !IsShell(argv[0]) {
		return "", false
	}
	in := Invoke(Literals(argv[1:]))
	if !in.Inline || len(in.Operands) == 0 {
		return "", false
	}
	line = in.Operands[0].Text
	for range MaxDepth {
		inner, ok := evaluated(line)
		if !ok {
			break
		}
		line = inner
	}
	return line, true
}

func evaluated(line string) (string, bool) {
	if !strings.HasPrefix(strings.TrimSpace(line), "eval") {
		return "", false
	}
	s, err := Parse(line)
	if err != nil || len(s.Commands) != 1 || len(s.Redirects)+len(s.Assignments)+len(s.Opaque) > 0 {
		return "", false
	}
	words := s.Commands[0].Words
	inner := Join(words[1:])
	return inner.Text, words[0].Text == "eval" && !inner.Expands
}
