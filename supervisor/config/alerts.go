package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"guard/audit/alert"
	"guard/audit/wire"
	"guard/policy"
)

// Alert is one receiver of alerts.
type Alert = alert.Receiver

// protect keeps the tree from the files that some settings name.
func (c *Config) protect(files wire.Files) {
	c.env.StateDirs = append(c.env.StateDirs, files.Secret...)
	c.env.OwnFiles = append(c.env.OwnFiles, files.Trusted...)
}

// protectAlerts keeps the tree from sending alerts in guard's name, and from
// changing what guard runs outside it.
func (c *Config) protectAlerts() {
	for _, receiver := range c.Settings.Alerts {
		c.protect(receiver.Files())
		c.protect(wire.Files{Trusted: commandFiles(receiver.Command)})
	}
}

// commandFiles returns the words that are files, or could become one.
func commandFiles(command alert.Command) (paths []string) {
	for _, word := range command {
		if !filepath.IsAbs(word) {
			continue
		}
		if info, err := os.Stat(word); absent(err) || err == nil && info.Mode().IsRegular() {
			paths = append(paths, filepath.Clean(word))
		}
	}
	return paths
}

// checkAlertCommands refuses a script among the tree's own files. It cannot be
// changed, but it loads what lies beside it.
func (c *Config) checkAlertCommands() error {
	for _, receiver := range c.Settings.Alerts {
		for _, file := range commandFiles(receiver.Command) {
			resolved, _ := c.files.Resolve(file)
			in := func(place policy.Variable) bool {
				return slices.ContainsFunc(c.env.Dirs[place], func(dir string) bool {
					dir, _ = c.files.Resolve(dir)
					return policy.Within(resolved, dir)
				})
			}
			if (in(policy.Workspace) || in(policy.Temp) && !in(policy.Home)) && c.Policy.Writable(resolved+".beside") {
				return fmt.Errorf("%s:%d: the alert command runs outside guard, and the agent can write beside %s; move that to %s",
					receiver.File, receiver.Line, resolved, filepath.Dir(receiver.File))
			}
		}
	}
	return nil
}
