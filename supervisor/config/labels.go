package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"
)

// A labelling gives labels to the sessions of some users in some workspaces.
// A list that is left out admits all.
type labelling struct {
	Users      []string          `yaml:"users"`
	Workspaces []glob            `yaml:"workspaces"`
	Set        map[string]string `yaml:"set"`
}

// A glob is an absolute one.
type glob string

// UnmarshalYAML implements yaml.Unmarshaler.
func (g *glob) UnmarshalYAML(n *yaml.Node) error {
	if *g = glob(n.Value); !doublestar.ValidatePattern(n.Value) || !filepath.IsAbs(n.Value) {
		return fmt.Errorf(`line %d: workspace %q is not an absolute glob, such as "/srv/**"`, n.Line, n.Value)
	}
	return nil
}

// adminLabels returns the labels that the admin imposes on this session.
func (c *Config) adminLabels(admin *Settings) map[string]string {
	labels := map[string]string{}
	for _, l := range admin.Labels {
		here := l.Workspaces == nil
		for _, glob := range l.Workspaces {
			dir, rest := doublestar.SplitPattern(string(glob) + "/.")
			dir, _ = c.files.Resolve(dir)
			below, err := filepath.Rel(dir, c.Workspace)
			here = here || err == nil && filepath.IsLocal(below) && doublestar.MatchUnvalidated(filepath.Clean(rest), below)
		}
		if here && (l.Users == nil || slices.ContainsFunc(l.Users, c.env.IsUser)) {
			maps.Copy(labels, l.Set)
		}
	}
	return labels
}
