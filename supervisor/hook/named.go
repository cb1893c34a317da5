package hook

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guard/policy"
	"guard/policy/shell"
	"guard/policy/tier"
	"guard/supervisor/program"
)

// walk follows a line's commands in order, and judges the files that they name.
type walk struct {
	*judge
	shell *policy.Program
	// dir is where the line has got to.
	dir  string
	acts []act
}

// commands reports whether the line keeps within maxFiles.
func (w *walk) commands(commands []tier.Command) bool {
	for _, c := range commands {
		if line, isShell := shell.Line(c.Argv); isShell {
			w.redirects(line)
		} else if c.Argv[0] == "eval" {
			w.redirects(strings.Join(c.Argv[1:], " "))
		} else if !w.isGuard(c.Argv[0]) {
			w.operands(c)
		}
		w.dir = w.after(c.Argv, w.dir)
	}
	return len(w.acts) <= maxFiles
}

// after returns the working directory that a command leaves.
func (w *walk) after(argv []string, dir string) string {
	if argv[0] != "cd" && argv[0] != "pushd" && argv[0] != "popd" {
		return dir
	}
	target := "~"
	if len(argv) > 1 {
		target = argv[len(argv)-1]
	}
	if paths := w.paths(target, dir, true); len(paths) == 1 && target != "-" && argv[0] != "popd" {
		return filepath.Clean(paths[0])
	}
	return w.shell.Cwd // as good a guess as any
}

func (w *walk) redirects(line string) {
	script, _ := shell.Parse(line)
	dir, commands, at := w.dir, script.Commands, 0
	for _, r := range script.Redirects {
		at += max(0, strings.Index(line[at:], r.Source))
		for ; len(commands) > 0 && strings.Index(line, commands[0].Source) < at; commands = commands[1:] {
			argv, _ := shell.Texts(commands[0].Words)
			dir = w.after(argv, dir)
		}
		op := policy.Read
		if r.Writes {
			op = policy.Write
		}
		for _, path := range w.paths(r.Path.Text, dir, r.Path.Expands) {
			w.add(w.shell, op, path, nil)
		}
	}
}

// paths returns the absolute paths that a word stands for, as far as the home
// directory, the environment and a glob tell.
func (w *walk) paths(word, dir string, expands bool) []string {
	if expands {
		if word == "~" || strings.HasPrefix(word, "~/") {
			word = "${HOME}" + word[1:]
		}
		known := !strings.Contains(word, "`") && !strings.Contains(word, "$(")
		word = os.Expand(word, func(name string) string {
			value, set := program.LookupEnv(w.at.Env, name)
			if name == "PWD" {
				return dir
			}
			known = known && set
			return value
		})
		if !known {
			return nil
		}
	}
	if word == "" || strings.Contains(word, "://") {
		return nil
	}
	if !filepath.IsAbs(word) {
		word = dir + "/" + word
	}
	if !expands || !strings.ContainsAny(word, "*?[") {
		return []string{word}
	}
	// A shell's * leaves out hidden names.
	matches, _ := filepath.Glob(word)
	return slices.DeleteFunc(matches, func(match string) bool {
		return strings.HasPrefix(filepath.Base(match), ".") && !strings.HasPrefix(filepath.Base(word), ".")
	})
}

func (w *walk) add(by *policy.Program, op policy.Op, path string, adjust func(*policy.Action)) {
	if len(w.acts) > maxFiles || isStream(filepath.Clean(path)) {
		return
	}
	a := w.decide(by, op, path, adjust)
	// A word that names nothing may be no path at all, and is not worth a question.
	if _, err := os.Lstat(a.Path); err == nil || op != policy.Read || a.verdict.Decision == policy.Deny {
		w.acts = append(w.acts, a)
	}
	if op == policy.Delete && a.Directory {
		if _, err := os.Lstat(a.Path + "/.git"); err == nil {
			w.acts = append(w.acts, w.decide(by, op, a.Path+"/.git", nil))
		}
	}
}

// isStream reports whether a path means a descriptor of whoever opens it.
func isStream(path string) bool {
	return strings.HasPrefix(path, "/dev/std") || policy.Within(path, "/dev/fd") || policy.Within(path, "/proc/self")
}

// operands judges a command's files. It reads them, unless it is known to do else.
func (w *walk) operands(c tier.Command) {
	words, outputs := tier.Paths(c.Argv), tier.Outputs(c.Argv)
	for _, arg := range c.Argv[1:] {
		if _, file, found := strings.Cut("="+arg, "=@"); found { // as curl sends one
			words = append(words, file)
		}
	}
	if words == nil {
		return
	}
	by := w.identifier.Suppose(w.rules, c.Argv, program.Place{Cwd: w.dir, Env: w.at.Env, By: w.shell})
	name := filepath.Base(c.Argv[0])
	each := func(words []string, do func(path string)) {
		for _, word := range words {
			for _, path := range w.paths(word, w.dir, !c.Literal) {
				do(path)
			}
		}
	}
	does := func(op policy.Op, adjust func(*policy.Action)) func(string) {
		return func(path string) { w.add(by, op, path, adjust) }
	}
	switch name {
	case "rm", "rmdir", "unlink", "shred":
		each(words, does(policy.Delete, nil))
	case "touch", "truncate", "tee", "sponge", "mkfifo":
		each(words, does(policy.Write, nil))
	case "mkdir":
		each(words, func(path string) {
			if !isDirectory(path) {
				w.add(by, policy.Write, path, func(a *policy.Action) { a.Directory = true })
			}
		})
	case "chmod", "chown", "chgrp":
		each(words, does(policy.Write, func(a *policy.Action) { a.Metadata = true }))
	case "cp", "mv", "ln", "install":
		sources, target := splitTarget(c.Argv, words)
		each(sources, func(source string) {
			if name != "ln" {
				w.add(by, policy.Read, source, nil)
			}
			if name == "mv" {
				w.add(by, policy.Delete, source, nil)
			}
			each([]string{target}, func(path string) {
				if isDirectory(path) {
					path += "/" + filepath.Base(source)
				}
				w.add(by, policy.Write, path, func(a *policy.Action) { a.Beneath = name == "ln" })
			})
		})
	case "ls", "stat", "test", "[", "du", "df", "find", "realpath", "readlink", "basename", "dirname", "cd", "pushd":
		each(slices.DeleteFunc(words, func(word string) bool { return slices.Contains(outputs, word) }), func(path string) {
			if isDirectory(path) {
				w.add(by, policy.Read, path, nil)
			}
		})
	default:
		if (name == "sed" || name == "perl") && slices.ContainsFunc(c.Argv[1:], inPlace) {
			outputs = words
		}
		each(words, does(policy.Read, nil))
		each(outputs, does(policy.Write, nil))
	}
}

// splitTarget parts the operands of cp and its like.
func splitTarget(argv, words []string) (sources []string, target string) {
	for i, arg := range argv {
		if dir, named := strings.CutPrefix(arg, "--target-directory="); named {
			target = dir
		} else if arg == "-t" && i+1 < len(argv) {
			target = argv[i+1]
		}
	}
	if target == "" {
		return words[:len(words)-1], words[len(words)-1]
	}
	return slices.DeleteFunc(words, func(word string) bool { return word == target }), target
}

func inPlace(arg string) bool {
	flags, isFlag := strings.CutPrefix(arg, "-")
	return isFlag && (strings.HasPrefix(strings.TrimLeft(flags, "nprEsuz0"), "i") || strings.HasPrefix(flags, "-in-place"))
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
