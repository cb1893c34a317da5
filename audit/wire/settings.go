// Package wire reaches the servers that settings name, over HTTP and syslog,
// with TLS and credentials from files. It may import audit.
package wire

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"

	"guard/audit"
)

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

// File is an absolute path, which may be written from ~/. A relative one would
// be found in the workspace.
type File string

// ParseFile reads a File. Its error does not repeat the text, which may be the
// secret that belongs in the file.
func ParseFile(text string) (File, error) {
	if rest, ok := strings.CutPrefix(text, "~/"); ok {
		text = filepath.Join(os.Getenv("HOME"), rest)
	}
	if !filepath.IsAbs(text) {
		return "", errors.New("name the file by its full path, from / or ~/")
	}
	return File(filepath.Clean(text)), nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (f *File) UnmarshalYAML(n *yaml.Node) (err error) {
	if *f, err = ParseFile(n.Value); err != nil {
		return fmt.Errorf("line %d: %w", n.Line, err)
	}
	return nil
}

// read does not wait for a pipe, nor read a device without end.
func (f File) read() ([]byte, error) {
	const limit = 4 << 20
	file, err := os.OpenFile(string(f), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", f, limit>>20)
	}
	return io.ReadAll(file)
}

// secret returns a file's one line.
func (f File) secret() (string, error) {
	data, err := f.read()
	line := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if err == nil && (line == "" || strings.ContainsAny(line, "\r\n\x00")) {
		err = fmt.Errorf("%s must hold one line of UTF-8", f)
	}
	return line, err
}

// Files are those that some settings name, for keeping the tree from them.
type Files struct {
	// Secret files must not be read, and Trusted ones not changed.
	Secret, Trusted []string
}

func named(files ...File) (paths []string) {
	for _, file := range files {
		if file != "" {
			paths = append(paths, string(file))
		}
	}
	return paths
}

// TLS says whom to trust and who to be. The zero value trusts the system's
// authorities.
type TLS struct {
	CAFile   File `yaml:"ca_file"`
	CertFile File `yaml:"cert_file"`
	KeyFile  File `yaml:"key_file"`
}

// Files returns the files that t names.
func (t *TLS) Files() Files { return Files{named(t.KeyFile), named(t.CAFile, t.CertFile)} }

func (t *TLS) check(scheme string) error {
	switch {
	case (t.CertFile == "") != (t.KeyFile == ""):
		return errors.New("cert_file and key_file go together; give both")
	case *t != TLS{} && !slices.Contains([]string{"https", "tls"}, scheme):
		return errors.New("ca_file, cert_file and key_file need an https:// or tls:// address")
	}
	return nil
}

func (t *TLS) config() (*tls.Config, error) {
	config := &tls.Config{}
	if t.CAFile != "" {
		authorities, err := t.CAFile.read()
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", t.CAFile)
		}
	}
	if t.CertFile != "" {
		own, err := tls.LoadX509KeyPair(string(t.CertFile), string(t.KeyFile))
		if err != nil {
			return nil, fmt.Errorf("load %s and %s: %w", t.CertFile, t.KeyFile, err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}

// Decode is the body of an UnmarshalYAML(decode) for a mapping that must pass a
// check as a whole. It returns the mapping's line, which it adds to an error.
// Precondition: T has no UnmarshalYAML of its own.
func Decode[T any](decode func(any) error, into *T, check func() error) (int, error) {
	var at line
	if err := decode(&at); err != nil {
		return 0, err
	}
	if err := decode(into); err != nil {
		return 0, err
	}
	if err := check(); err != nil {
		return 0, fmt.Errorf("line %d: %w", at, err)
	}
	return int(at), nil
}

type line int

func (l *line) UnmarshalYAML(n *yaml.Node) error {
	*l = line(n.Line)
	return nil
}
