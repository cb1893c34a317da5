package config

// Ship is one server that the log is copied to.
type Ship struct {
	// Admin says that the admin's file names it.
	Admin bool `yaml:"-"`
}
