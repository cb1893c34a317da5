package policy

import (
	"embed"
	"errors"
	"maps"
	"slices"
	"sync"
)

//go:embed profiles/*.yaml
var profileFiles embed.FS

// DefaultProfile decides when no flag or file names another.
const DefaultProfile = "default"

// OwnServerRule is the id under which every profile allows a server of the tree.
const OwnServerRule = "own-server"

// A fragment is one embedded file of a profile.
type fragment struct {
	name string
	// refuse makes the fragment deny what it would ask about.
	refuse bool
}

var profiles = map[string][]fragment{
	"default": {{name: "claude"}, {name: "protected"}, {name: "later"}, {name: "repository"}, {name: "remote"}, {name: "network"}, {name: "default"}},
	"ops":     {{name: "claude"}, {name: "protected"}, {name: "later"}, {name: "network"}, {name: "ops"}},
	"strict": {
		{name: "claude", refuse: true}, {name: "protected", refuse: true}, {name: "later", refuse: true}, {name: "repository", refuse: true},
		{name: "remote"}, {name: "network"}, {name: "strict"},
	},
	"build": {
		{name: "claude"}, {name: "protected"}, {name: "later"}, {name: "repository"}, {name: "remote"}, {name: "network"},
		{name: "default"}, {name: "build"},
	},
	"observe": {{name: "observe"}},
}

// Profiles lists the profiles' names.
func Profiles() []string { return slices.Sorted(maps.Keys(profiles)) }

func checkProfile(name string) error {
	if profiles[name] == nil {
		return unknown("profile", name, Profiles())
	}
	return nil
}

// loadProfile parses a profile's fragments, side by side since a launch waits
// for it.
func loadProfile(name string, layer Layer) ([]Source, error) {
	if err := checkProfile(name); err != nil {
		return nil, err
	}
	sources := make([]Source, len(profiles[name]))
	errs := make([]error, len(sources))
	var parsing sync.WaitGroup
	for i, part := range profiles[name] {
		parsing.Go(func() {
			sources[i].Layer = layer
			sources[i].File, errs[i] = part.parse()
		})
	}
	parsing.Wait()
	return sources, errors.Join(errs...)
}

func (part fragment) parse() (*File, error) {
	data, err := profileFiles.ReadFile("profiles/" + part.name + ".yaml")
	if err != nil {
		return nil, err
	}
	f, err := parse(&File{Name: "profile:" + part.name + ".yaml", embedded: true}, data)
	if err != nil {
		return nil, err
	}
	for _, r := range f.rules {
		if part.refuse && r.action == Ask {
			r.action, r.covered = Deny, nil
		}
	}
	return f, nil
}
