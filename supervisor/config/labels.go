package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
)

// A labelling gives labels to the sessions of some users in some workspaces.
// A list that is left out admits all.
type labelling struct {
	Users      []string          `yaml:"users"`
	Workspaces []string          `yaml:"workspaces"`
	Set        map[string]string `yaml:"set"`
}

// adminLabels returns the labels that the admin imposes on this session.
func (c *Config) adminLabels() (map[string]string, error) {
	admin, path := Settings{}, c.adminDir+settingsFile
	if err := admin.read(path, c.files.Read); err != nil {
		return nil, err
	}
	labels := map[string]string{}
	for _, l := range admin.Labels {
		here := l.Workspaces == nil
		for _, glob := range l.Workspaces {
			if !doublestar.ValidatePattern(glob) || !filepath.IsAbs(glob) {
				return nil, fmt.Errorf(`%s: workspace %q is not an absolute glob, such as "/srv/**"`, path, glob)
			}
			dir, rest := doublestar.SplitPattern(glob + "/.")
			dir, _ = c.files.Resolve(dir)
			below, err := filepath.Rel(dir, c.Workspace)
			here = here || err == nil && filepath.IsLocal(below) && doublestar.MatchUnvalidated(filepath.Clean(rest), below)
		}
		if here && (l.Users == nil || slices.ContainsFunc(l.Users, c.env.IsUser)) {
			maps.Copy(labels, l.Set)
		}
	}
	return labels, nil
}
