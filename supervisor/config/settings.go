package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"
)

// settings is the admin's config.yaml.
type settings struct {
	Labels []labelling `yaml:"labels"`
}

// A labelling gives labels to the sessions of some users in some workspaces.
// A list that is left out admits all.
type labelling struct {
	Users      []string          `yaml:"users"`
	Workspaces []string          `yaml:"workspaces"`
	Set        map[string]string `yaml:"set"`
}

// adminLabels returns the labels that the admin imposes on this session.
func (c *Config) adminLabels() (map[string]string, error) {
	path := c.adminDir + "/config.yaml"
	data, err := c.files.Read(path)
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var admin settings
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&admin); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", path, err)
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
