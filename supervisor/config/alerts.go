package config

// Alert is one receiver of alerts.
type Alert struct {
	// Admin says that the admin's file names it.
	Admin bool `yaml:"-"`
}
