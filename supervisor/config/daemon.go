package config

// Daemon sets up the host service.
type Daemon struct{}

var defaultDaemon = Daemon{}
