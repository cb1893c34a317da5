package config

import (
	"os"
	"path/filepath"
)

// ShellName is the name under which guard stands in for the shell. Agents look at
// it to learn which shell they have.
const ShellName = "bash"

// ShellLink makes a link of that name to guard, where the tree cannot change it.
func ShellLink() (string, error) {
	home, err := homeDir()
	if err != nil {
		return "", err
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	link := filepath.Join(envDir("XDG_CONFIG_HOME", home+"/.config"), "guard", "shell", ShellName)
	if target, _ := os.Readlink(link); target == self {
		return link, nil
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return "", err
	}
	_ = os.Remove(link) // to a guard that has moved
	return link, os.Symlink(self, link)
}
