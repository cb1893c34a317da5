package config

import (
	"fmt"

	"guard/policy"
	"guard/supervisor/central"
)

// Central says where the fleet's policy comes from.
type Central = central.Settings

// centralPolicy reads the last good policy that the host fetched. Whoever stored
// it is trusted no more than the server was.
func (c *Config) centralPolicy(s *Central) (*policy.File, error) {
	path := central.Stored(c.centralDir)
	data, err := c.files.Read(path)
	const next = "an admin must run `guard policy pull`, or start the daemon"
	if absent(err) {
		return nil, fmt.Errorf("%s requires a central policy, and this host has not fetched one; %s", c.adminDir+settingsFile, next)
	} else if err != nil {
		return nil, fmt.Errorf("read the central policy: %w", err)
	}
	signed, err := s.Keys.Open(path, data)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, next)
	}
	return signed.File, nil
}
