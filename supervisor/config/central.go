package config

// Central says where the fleet's policy comes from.
type Central struct{}

var defaultCentral = Central{}
