package config

import (
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"guard/audit"
)

// Log says how the log is kept.
type Log struct {
	Seal        bool      `yaml:"seal"`
	RotateSize  Size      `yaml:"rotate_size"`
	RotateEvery Duration  `yaml:"rotate_every"`
	Compress    bool      `yaml:"compress"`
	Keep        Retention `yaml:"keep"`
}

var defaultLog = logOf(audit.DefaultStorage())

func logOf(s audit.Storage) Log {
	return Log{s.Seal, Size(s.RotateSize), Duration(s.RotateEvery), s.Compress, Retention(s.Keep)}
}

// Storage returns the settings as audit takes them.
func (l Log) Storage() audit.Storage {
	return audit.Storage{
		Seal: l.Seal, RotateSize: int64(l.RotateSize), RotateEvery: time.Duration(l.RotateEvery),
		Compress: l.Compress, Keep: time.Duration(l.Keep),
	}
}

// Retention is a Duration, or zero when written as forever.
type Retention Duration

// UnmarshalYAML implements yaml.Unmarshaler.
func (r *Retention) UnmarshalYAML(n *yaml.Node) error {
	if *r = 0; isForever(n.Value) {
		return nil
	}
	length, err := audit.ParseRetention(n.Value)
	*r = Retention(length)
	return atLine(n, err)
}

func isForever(text string) bool { return strings.EqualFold(text, "forever") }
