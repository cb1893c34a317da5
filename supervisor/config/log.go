package config

// Log says how the log is kept.
type Log struct{}

var defaultLog = Log{}
