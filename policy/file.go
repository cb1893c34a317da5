package policy

import (
	"crypto/sha256"
	_ "embed" // for Schema
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"guard/policy/tier"
)

// Schema is the JSON Schema of a policy file.
//
//go:embed schema.json
var Schema string

// File is a parsed policy file. It does not change once parsed.
type File struct {
	// Name is its path, or "profile:NAME" for an embedded one.
	Name            string
	Version, SHA256 string
	// Profile is empty if the file names none.
	Profile string

	// embedded marks a profile's, whose patterns are taken to the letter.
	embedded bool
	zone     *time.Location
	tiers    map[tier.Tier][]string
	rules    []*rule
}

var fileFields = fields[File]{
	"version":  func(f *File, n *yaml.Node) error { return readText(&f.Version, n) },
	"profile":  func(f *File, n *yaml.Node) error { return readProfile(&f.Profile, n) },
	"timezone": (*File).readZone,
	"tiers":    (*File).readTiers,
	"rules":    (*File).readRules,
}

// Parse reads a policy file. A mistake in it is an *Error.
func Parse(name string, data []byte) (*File, error) { return parse(&File{Name: name}, data) }

func parse(f *File, data []byte) (*File, error) {
	f.SHA256 = hash(data)
	if err := readDocument(f.Name, data, func(n *yaml.Node) error { return fileFields.read(f, n) }); err != nil {
		return nil, err
	}
	return f, nil
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func readProfile(into *string, n *yaml.Node) error {
	if err := readText(into, n); err != nil {
		return err
	}
	*into = strings.ToLower(*into)
	return checkProfile(*into)
}

var errTooManyPatterns = fmt.Errorf("over %d patterns once braces are expanded; use * instead", maxPatterns)

// readRule reads a rule as its writer will have meant it, or refuses it.
func (f *File) readRule(n *yaml.Node) (*rule, error) {
	if f.embedded {
		return readRule(f, n)
	}
	err := entries(n, func(key string, _ *yaml.Node) error {
		if matchFields[key] != nil {
			return fmt.Errorf("%q is a key of `match`; indent it under `match:`", key)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = entries(n, func(key string, value *yaml.Node) error {
		if key != "match" {
			return nil
		}
		return checkPitfalls(value)
	})
	if err != nil {
		return nil, err
	}
	r, err := readRule(f, n)
	if err == nil {
		r.coverContents()
	}
	return r, err
}

func (f *File) readRules(n *yaml.Node) error {
	if isNull(n) {
		return nil
	}
	lines, patterns := map[string]int{}, 0
	return items(n, func(item *yaml.Node) error {
		r, err := f.readRule(item)
		if err != nil {
			return err
		}
		switch patterns += len(r.paths) + len(r.pathsNot) + len(r.commands) + len(r.under) + len(r.hosts); {
		case lines[r.id] != 0:
			return fmt.Errorf("line %d already has a rule %q; give each its own id", lines[r.id], r.id)
		case len(f.rules) == maxRules:
			return fmt.Errorf("over %d rules; join those that differ only in paths or commands", maxRules)
		case patterns > maxPatterns:
			return errTooManyPatterns
		}
		lines[r.id] = r.line
		f.rules = append(f.rules, r)
		return nil
	})
}
