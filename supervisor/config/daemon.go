package config

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"

	"guard/audit/wire"
)

// The daemon's places. Nothing moves them, so that nothing leads a session to
// another daemon.
const (
	DaemonSocket   = "/run/guard/guard.sock"
	DaemonStateDir = "/var/lib/guard"
)

// DefaultAdminGroup need not exist.
const DefaultAdminGroup = "guard-admin"

// Daemon sets up the host service.
type Daemon struct {
	// Require keeps sessions from starting without the daemon.
	Require    bool   `yaml:"require"`
	AdminGroup string `yaml:"admin_group"`
	// SelfApproval lets an admin give an admin's yes to their own session.
	SelfApproval bool `yaml:"self_approval"`

	// The limits of each user: disk, records a second, and open connections.
	Quota       Size  `yaml:"quota"`
	Rate        Count `yaml:"rate"`
	Connections Count `yaml:"connections"`

	// Metrics is a loopback address and port, the path of a socket, or empty for none.
	Metrics string `yaml:"metrics"`
}

var defaultDaemon = Daemon{AdminGroup: DefaultAdminGroup, SelfApproval: true, Quota: 5e9, Rate: 50_000, Connections: 256}

// UnmarshalYAML implements the form of yaml.Unmarshaler that stays strict about keys.
func (d *Daemon) UnmarshalYAML(decode func(any) error) error {
	type daemon Daemon
	*d = defaultDaemon
	_, err := wire.Decode(decode, (*daemon)(d), func() error {
		switch at, err := netip.ParseAddrPort(d.Metrics); {
		case d.Rate < 1 || d.Connections < 1:
			return errors.New("the daemon's rate and connections must be 1 or more")
		case d.Metrics != "" && !filepath.IsAbs(d.Metrics) && (err != nil || !at.Addr().IsLoopback()):
			return fmt.Errorf("metrics are served without a password, so %q must be a loopback address such as 127.0.0.1:9464, or the path of a socket", d.Metrics)
		}
		return nil
	})
	return err
}
