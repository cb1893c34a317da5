package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"guard/audit"
)

// AdminDir holds the admin's policy and settings.
const AdminDir = "/etc/guard"

const settingsFile = "/config.yaml"

// Settings is the user's config.yaml with the admin's laid over it: where both
// set a key the admin's holds, and their lists are joined.
type Settings struct {
	Snapshots Snapshots `yaml:"snapshots"`
	Log       Log       `yaml:"log"`
	Alerts    []Alert   `yaml:"alerts"`
	Ship      []Ship    `yaml:"ship"`

	// These are the admin's alone.
	Labels  []labelling `yaml:"labels"`
	Central Central     `yaml:"central_policy"`
	Daemon  Daemon      `yaml:"daemon"`
}

// LoadSettings reads the settings, for a command that needs no policy.
func LoadSettings() (Settings, error) {
	home, err := homeDir()
	if err != nil {
		return Settings{}, err
	}
	return readSettings(envDir("XDG_CONFIG_HOME", home+"/.config")+"/guard", AdminDir)
}

// LoadAdminSettings reads the admin's settings alone.
func LoadAdminSettings() (Settings, error) {
	s := defaultSettings()
	err := s.read(AdminDir+settingsFile, readRegular)
	return s, err
}

func defaultSettings() Settings {
	return Settings{Snapshots: defaultSnapshots, Log: defaultLog, Central: defaultCentral, Daemon: defaultDaemon}
}

func readSettings(userDir, adminDir string) (Settings, error) {
	s := defaultSettings()
	if err := s.read(userDir+settingsFile, readRegular); err != nil {
		return s, err
	}
	if s.Labels != nil || s.Central != defaultCentral || s.Daemon != defaultDaemon {
		return s, fmt.Errorf("%s: labels, central_policy and daemon are the admin's; move them to %s", userDir+settingsFile, adminDir+settingsFile)
	}
	user := s
	s.Alerts, s.Ship = nil, nil
	err := s.read(adminDir+settingsFile, readRegular)
	for i := range s.Alerts {
		s.Alerts[i].Admin = true
	}
	for i := range s.Ship {
		s.Ship[i].Admin = true
	}
	s.Alerts, s.Ship = slices.Concat(s.Alerts, user.Alerts), slices.Concat(s.Ship, user.Ship)
	return s, err
}

func (s *Settings) read(path string, readFile func(string) ([]byte, error)) error {
	data, err := readFile(path)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(s); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Size is a number of bytes, written as 500MB or 2 GiB.
type Size int64

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Size) UnmarshalYAML(n *yaml.Node) error {
	size, err := humanize.ParseBytes(n.Value)
	if *s = Size(size); err != nil || *s <= 0 {
		return fmt.Errorf("line %d: %q is not a size; try 500MB or 2GB", n.Line, n.Value)
	}
	return nil
}

// Duration is a length of time, written as 90s or 30 days.
type Duration time.Duration

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(n *yaml.Node) error {
	length, err := audit.ParseDuration(n.Value)
	if *d = Duration(length); err != nil {
		return fmt.Errorf("line %d: %w", n.Line, err)
	}
	return nil
}
