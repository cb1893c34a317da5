package claude

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guard/policy"
	"guard/policy/shell"
)

// keyHelperSettings name the commands whose output the client takes as a credential.
var keyHelperSettings = []string{"apiKeyHelper", "awsCredentialExport", "otelHeadersHelper", "proxyAuthHelper"}

// KeyHelpers returns the helpers in all of the client's settings, whichever of them wins.
func (l *Launch) KeyHelpers() (helpers []policy.KeyHelper) {
	project := l.Program.Cwd + "/.claude"
	files, _ := filepath.Glob(managedDir + "/managed-settings.d/*.json")
	files = append(files, managedDir+"/managed-settings.json", l.configDir()+"/settings.json", project+"/settings.json", project+"/settings.local.json")
	reader := *l
	reader.Read = func(name string) ([]byte, error) { return ReadFile(l.absolute(name)) }
	_, flagged, _ := reader.ownSettings() // Prepare reports what is wrong with them
	all := []object{flagged}
	for _, file := range files {
		var settings object
		if data, err := ReadFile(file); err == nil && unmarshal(data, &settings) == nil {
			all = append(all, settings)
		}
	}
	for _, settings := range all {
		for _, name := range keyHelperSettings {
			var line string
			if settings[name] != nil && unmarshal(settings[name], &line) == nil && line != "" {
				helpers = append(helpers, policy.KeyHelper{Setting: name, Line: line, Argv: l.printer(line)})
			}
		}
	}
	return helpers
}

// printer returns the first command of a helper's line that is not the shell's own,
// with a program's path made real. What follows it in a pipe only trims its output.
func (l *Launch) printer(line string) []string {
	script, _ := shell.Parse(line)
	for _, command := range script.Commands {
		argv, _ := shell.Texts(command.Words)
		for i, word := range command.Words {
			if word.Expands || strings.HasPrefix(argv[i], "~/") {
				argv[i] = os.Expand(strings.Replace(argv[i], "~/", "$HOME/", 1), l.getenv)
			}
		}
		for len(argv) > 1 && (argv[0] == "exec" || shell.IsShell(filepath.Base(argv[0])) && strings.Contains(argv[1], "/")) {
			argv = argv[1:]
		}
		if len(argv) > 2 && shell.IsShell(filepath.Base(argv[0])) {
			return l.printer(argv[2])
		}
		if slices.Contains([]string{"echo", "printf", "cd", "export", "set", "source", "."}, argv[0]) {
			continue
		}
		if strings.Contains(argv[0], "/") {
			argv[0] = l.absolute(argv[0])
			if file, err := filepath.EvalSymlinks(argv[0]); err == nil {
				argv[0] = file
			}
		}
		return argv
	}
	return nil
}
