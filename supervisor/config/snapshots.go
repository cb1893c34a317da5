package config

// Snapshots says what is kept for rollback.
type Snapshots struct {
	Enabled bool `yaml:"enabled"`
	Keep    int  `yaml:"keep"`
	Quota   Size `yaml:"quota"`
}

var defaultSnapshots = Snapshots{Enabled: true, Keep: 200, Quota: 5e9}
