package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"guard/audit/wire"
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
	Central *Central    `yaml:"central_policy"`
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
	err := s.read(AdminDir+settingsFile, readRegular, true)
	return s, err
}

func defaultSettings() Settings {
	return Settings{Snapshots: defaultSnapshots, Log: defaultLog, Daemon: defaultDaemon}
}

func readSettings(userDir, adminDir string) (Settings, error) {
	s := defaultSettings()
	if err := s.read(userDir+settingsFile, readRegular, false); err != nil {
		return s, err
	}
	user := s
	s.Alerts, s.Ship = nil, nil
	err := s.read(adminDir+settingsFile, readRegular, true)
	s.Alerts, s.Ship = slices.Concat(s.Alerts, user.Alerts), slices.Concat(s.Ship, user.Ship)
	return s, err
}

// read lays a file over s. Precondition: s has no lists yet.
func (s *Settings) read(path string, readFile func(string) ([]byte, error), admin bool) error {
	data, err := readFile(path)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.decode(data, admin); err != nil {
		return settingsError(path, err)
	}
	for i := range s.Alerts {
		s.Alerts[i].File, s.Alerts[i].Admin = path, admin
	}
	for i := range s.Ship {
		s.Ship[i].File, s.Ship[i].Admin = path, admin
	}
	return nil
}

func (s *Settings) decode(data []byte, admin bool) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	err := decoder.Decode(s)
	for err == nil {
		var next yaml.Node
		if err = decoder.Decode(&next); err == nil && next.Content[0].Tag != "!!null" {
			return fmt.Errorf("line %d: a second YAML document; remove the --- and join the two", next.Line)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if admin {
		return nil
	}
	var sections map[string]yaml.Node
	if err := yaml.Unmarshal(data, &sections); err != nil {
		return err
	}
	for _, key := range []string{"labels", "central_policy", "daemon"} {
		if section, given := sections[key]; given {
			return fmt.Errorf("line %d: %s is the admin's to set; move it to %s", section.Line, key, AdminDir+settingsFile)
		}
	}
	return nil
}

// Duration is a length of time, written as 90s or 30 days.
type Duration = wire.Duration
