package config

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
)

// StateDir returns the directory of the log, grants, snapshots and keys. It
// may not exist yet.
func StateDir() (string, error) {
	if dir := os.Getenv("GUARD_STATE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	home, err := homeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(envDir("XDG_STATE_HOME", home+"/.local/state"), "guard"), nil
}

func homeDir() (string, error) {
	if home := envDir("HOME", ""); home != "" {
		return home, nil
	}
	account, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("find the home directory: %w; set HOME", err)
	}
	return account.HomeDir, nil
}

// envDir returns the directory that a variable names. As in the XDG
// specification, a relative one counts as unset.
func envDir(name, fallback string) string {
	if dir := os.Getenv(name); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return fallback
}
