package config

import "guard/policy"

// NewFiles returns a view of the file system for one goroutine.
func NewFiles() policy.Files { return newFiles() }

// Snapshots says what is kept for rollback.
type Snapshots struct {
	// Enabled switches the automatic ones.
	Enabled bool `yaml:"enabled"`
	// Keep is how many stay. With 0, only the quota limits them.
	Keep  int  `yaml:"keep"`
	Quota Size `yaml:"quota"`
}

// The quota leaves room for a day of rebuilding a large project in one session,
// whose snapshots cannot be pruned.
var defaultSnapshots = Snapshots{Enabled: true, Keep: 200, Quota: 20e9}
