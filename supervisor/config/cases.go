package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"guard/policy"
)

// Cases reads a file of cases, and visits each with its policy. What options
// say overrides the file. Cases that follow one another with the same labels
// count towards the same rates.
func Cases(path string, options Options, visit func(*policy.Case, *policy.Policy) error) error {
	data, err := readRegular(path)
	if err != nil {
		return err
	}
	suite, err := policy.ParseSuite(path, data)
	if err != nil {
		return err
	}
	options.Profile = cmp.Or(options.Profile, suite.Profile)
	if len(options.Policies) == 0 {
		options.Policies = slices.Clone(suite.Policies)
		for i, name := range options.Policies {
			if !filepath.IsAbs(name) {
				options.Policies[i] = filepath.Join(filepath.Dir(path), name)
			}
		}
	}
	var now time.Time
	options.Now = func() time.Time { return now }
	given := options.Labels
	var c *Config
	for i := range suite.Cases {
		next := &suite.Cases[i]
		labels := overlay(given, next.Labels)
		if c == nil || !maps.Equal(labels, options.Labels) {
			options.Labels = labels
			if c, err = Load(options); err != nil {
				return err
			}
		}
		now = cmp.Or(next.At, time.Now())
		if err := visit(next, c.Policy); err != nil {
			return &policy.Error{File: path, Line: next.Line, Err: err}
		}
	}
	return nil
}
