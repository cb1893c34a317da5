package config

import (
	"fmt"
	"time"

	"go.yaml.in/yaml/v3"

	"guard/audit"
	"guard/policy"
)

// NewFiles returns a view of the file system for one goroutine.
func NewFiles() policy.Files { return newFiles() }

// Snapshots says what is kept for rollback.
type Snapshots struct {
	// Enabled switches the automatic ones.
	Enabled bool `yaml:"enabled"`
	// Retention reads these two.
	Keep   snapshotCount `yaml:"keep"`
	MaxAge snapshotAge   `yaml:"max_age"`
	Quota  Size          `yaml:"quota"`
}

// The quota leaves room for a day of rebuilding a large project in one session,
// whose snapshots cannot be pruned.
var defaultSnapshots = Snapshots{Enabled: true, Quota: 20e9}

const defaultMaxAge = 14 * 24 * time.Hour

// Retention returns how many snapshots stay, and for how long; 0 is no limit.
// Whoever sets only a count means that many to stay, however old.
func (s Snapshots) Retention() (keep int, maxAge time.Duration) {
	if !s.Keep.set && !s.MaxAge.set {
		return 0, defaultMaxAge
	}
	return int(s.Keep.value), time.Duration(s.MaxAge.value)
}

type snapshotCount struct {
	value Count
	set   bool
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *snapshotCount) UnmarshalYAML(n *yaml.Node) error {
	// Under log, keep is a length of time, so it is an easy mistake to make.
	if _, err := audit.ParseDuration(n.Value); err == nil || isForever(n.Value) {
		return atLine(n, fmt.Errorf("keep is a number of snapshots; for a length of time, write max_age: %s", n.Value))
	}
	c.set = true
	return c.value.UnmarshalYAML(n)
}

type snapshotAge struct {
	value Retention
	set   bool
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (a *snapshotAge) UnmarshalYAML(n *yaml.Node) error {
	a.set = true
	return a.value.UnmarshalYAML(n)
}
