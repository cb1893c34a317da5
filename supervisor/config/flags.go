package config

import (
	"maps"
	"path/filepath"
	"slices"
)

// Flags returns the options as a command line gives them, for another guard.
func (o Options) Flags() (flags []string) {
	add := func(flag, value string) {
		if value != "" {
			flags = append(flags, flag, value)
		}
	}
	add("--profile", o.Profile)
	add("--workspace", o.Workspace)
	for _, key := range slices.Sorted(maps.Keys(o.Labels)) {
		add("--label", key+"="+o.Labels[key])
	}
	for _, path := range o.Policies {
		add("--policy", path)
	}
	return flags
}

// Anchored returns the options with paths that mean the same in any directory.
func (o Options) Anchored() Options {
	anchor := func(path *string) {
		if absolute, err := filepath.Abs(*path); err == nil && *path != "" {
			*path = absolute
		}
	}
	anchor(&o.Workspace)
	o.Policies = slices.Clone(o.Policies)
	for i := range o.Policies {
		anchor(&o.Policies[i])
	}
	return o
}

// FindWorkspace returns the workspace that Load would, without reading a policy.
func FindWorkspace(named string) (string, error) {
	home, err := homeDir()
	if err != nil {
		return "", err
	}
	home, _ = newFiles().Resolve(home)
	return findWorkspace(named, home)
}
