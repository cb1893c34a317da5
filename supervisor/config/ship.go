package config

import "guard/audit/ship"

// Ship is one server that the log is copied to.
type Ship = ship.Destination

// protectShipping keeps the tree from writing to the central log in guard's name.
func (c *Config) protectShipping() {
	for _, destination := range c.Settings.Ship {
		c.protect(destination.Files())
	}
}
