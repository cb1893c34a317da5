package tier

import (
	"path"
	"slices"
	"strings"

	"guard/policy/shell"
)

// listed returns the first line of one of the table's lists that accepts a word.
func listed(list string, w shell.Word) verdict {
	operands := lookup(list).operands
	for i := range operands {
		if operands[i].accepts(w) {
			return operands[i].verdict()
		}
	}
	return verdict{}
}

// output judges writing to a file.
func output(file shell.Word) verdict {
	if file.Text != "" {
		file.Text, file.Known = path.Clean(file.Text), 0
	}
	return listed("(outputs)", file)
}

func redirect(r shell.Redirect, unseen bool) verdict {
	switch {
	case r.Writes:
		return output(r.Path)
	case strings.HasPrefix(r.Path.Text, "/dev/tcp/") || strings.HasPrefix(r.Path.Text, "/dev/udp/"):
		return risky("opens a network connection")
	case unseen:
		return secret(r.Path)
	}
	return verdict{}
}

// assignment judges NAME=value. Any program may read an exported variable, so
// one must be known to be harmless. Another matters only if it may be exported already.
func assignment(w shell.Word, exported bool) verdict {
	name, _, _ := strings.Cut(w.Prefix(), "=")
	if !strings.Contains(w.Prefix(), "=") || strings.ContainsAny(name, "[%(") {
		return risky("sets a variable whose name is not plain")
	}
	v := listed("(variables)", w)
	if v.traits.has(private) && (!exported || name == strings.ToLower(name)) {
		return verdict{}
	}
	if v.tier == R0 {
		return verdict{}
	}
	return risky("sets " + name + ", which can change what a program does")
}

// variable judges a builtin that sets or unsets the variable named by a word.
func variable(name shell.Word) verdict {
	if name.Expands {
		return risky("sets a variable that is chosen at run time")
	}
	return assignment(shell.Word{Text: name.Text + "=", Expands: true, Known: len(name.Text) + 1}, false)
}

// condition judges the arguments of test: bash's `-v 'a[$(cmd)]'` runs cmd.
func condition(args []shell.Word) verdict {
	for i, w := range args {
		open := w.Expands && w.Known == 0
		subscript := i+1 < len(args) && (args[i+1].Expands || strings.Contains(args[i+1].Text, "["))
		if open && w.Splits && w.Text != "$?" && w.Text != "$#" || (open || w.Text == "-v") && subscript {
			return risky("may evaluate a variable as code")
		}
	}
	return verdict{}
}

// exposure judges what a command may print where no file gate protects secrets.
func exposure(traits trait, args []shell.Word) verdict {
	if traits.has(private) {
		return risky("prints an environment, which may hold credentials")
	}
	for _, arg := range args {
		if v := secret(arg); v.tier > R0 {
			return v
		}
	}
	return verdict{}
}

// secret judges a word that names a file or a variable beyond the gate's sight.
func secret(w shell.Word) verdict {
	if w.Expands && strings.Count(w.Text, "$") > strings.Count(w.Text, "$(")+strings.Count(w.Text, "$?") {
		return risky(w.Text + " may hold credentials")
	}
	w.Text = path.Clean("/" + strings.ReplaceAll(w.Text, "=", "/"))
	if v := listed("(secrets)", shell.Word{Text: w.Text + "/"}); v.tier > R0 || !w.Expands {
		return v
	}
	// A glob is tried on the names that it would be used to hide.
	for part := range strings.SplitSeq(w.Text, "/") {
		hides := func(r rule) bool {
			ok, err := path.Match(part, strings.Trim(r.value, "*/"))
			return ok || err != nil
		}
		if part != "*" && strings.ContainsAny(part, "*?[") && slices.ContainsFunc(lookup("(secrets)").operands, hides) {
			return risky("may name credentials: " + w.Text)
		}
	}
	return verdict{}
}
