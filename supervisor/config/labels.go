package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"guard/policy"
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

// holder returns the test of whether a real path lies in a directory that g matches.
func (g glob) holder(files *files) func(string) bool {
	dir, rest := doublestar.SplitPattern(string(g) + "/.")
	dir, _ = files.Resolve(dir)
	rest = filepath.Join(strings.TrimSuffix(rest, "**/."), "**")
	return func(path string) bool {
		return policy.Within(path, dir) && doublestar.MatchUnvalidated(rest, strings.TrimPrefix(strings.TrimPrefix(path, dir), "/"))
	}
}

// label gives a session and its account the labels that the admin imposes: on the
// session as a whole for where it starts and works, and on each place for what is
// done there.
func (c *Config) label(env *policy.Env, labellings []labelling) {
	var places []policy.LabelledPlace
	account, session := map[string]string{}, map[string]string{}
	started := append([]string{c.startDir}, env.Account.Dirs[policy.Workspace]...)
	for _, l := range labellings {
		if l.Users != nil && !slices.ContainsFunc(l.Users, env.IsUser) {
			continue
		}
		var holders []func(string) bool
		for _, g := range l.Workspaces {
			holders = append(holders, g.holder(c.files))
		}
		holds := func(path string) bool {
			return l.Workspaces == nil || slices.ContainsFunc(holders, func(holds func(string) bool) bool { return holds(path) })
		}
		places = append(places, policy.LabelledPlace{Holds: holds, Labels: l.Set})
		here := l.Workspaces == nil || slices.ContainsFunc(started, holds)
		if here {
			maps.Copy(account, l.Set)
		}
		if here || holds(c.Workspace) {
			maps.Copy(session, l.Set)
		}
	}
	env.Labels, env.Places = overlay(c.options.Labels, session), places
	env.Account.Labels, env.Account.Places = account, places
}
