package main

// The man pages are the help texts as roff. Cobra's own generator would bring
// Markdown packages into every start of guard, and drops the flags' value names.

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func init() {
	root.AddCommand(&cobra.Command{
		Use:    "manual DIR DATE",
		Short:  "Write the man pages, for make",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE:   func(_ *cobra.Command, args []string) error { return writeManual(root, args[0], args[1]) },
	})
}

func writeManual(cmd *cobra.Command, dir, date string) error {
	var page strings.Builder
	put := func(format string, texts ...string) {
		escaped := make([]any, len(texts))
		for i, text := range texts {
			escaped[i] = roff(text)
		}
		fmt.Fprintf(&page, format+"\n", escaped...)
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	fmt.Fprintf(&page, ".TH %s 1 %q %q\n", strings.ToUpper(pageName(cmd)), date, "guard "+version)
	put(".nh\n.ad l\n.SH NAME\n%s \\- %s\n.SH SYNOPSIS\n%s", pageName(cmd), cmd.Short, cmd.UseLine())
	if cmd.Long != "" {
		put(".SH DESCRIPTION\n%s", cmd.Long)
	}
	if cmd.HasAvailableSubCommands() {
		put(".SH COMMANDS")
	}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			put(".TP\n.BR %s (1)\n%s", pageName(child), child.Short)
			if err := writeManual(child, dir, date); err != nil {
				return err
			}
		}
	}
	put(".SH OPTIONS")
	cmd.Flags().AddFlagSet(cmd.InheritedFlags())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		// pflag's own line has the value's name and the default, after a gap.
		alone := pflag.NewFlagSet("", pflag.ContinueOnError)
		alone.AddFlag(flag)
		form, usage, _ := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "   ")
		put(".TP\n\\fB%s\\fR\n%s", form, strings.TrimSpace(usage))
	})
	if cmd.Example != "" {
		put(".SH EXAMPLES\n.EX\n%s\n.EE", cmd.Example)
	}
	if cmd.HasParent() {
		put(".SH SEE ALSO\n.BR %s (1)", pageName(cmd.Parent()))
	}
	return os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(page.String()), 0o644)
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// roff escapes what roff would take for a request, or set as another character.
func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, ".", `\&.`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\t", "    ").Replace(strings.TrimRight(text, "\n"))
}
