package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"guard/policy"
)

// readProject reads the project's file, once: the tree may be allowed to
// change it, and must gain nothing by that.
func (c *Config) readProject() error {
	if c.Workspace == "" {
		return nil
	}
	path := filepath.Join(c.Workspace, policy.ProjectFile)
	data, err := readRegular(path)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	file, err := policy.Parse(path, data)
	if err != nil {
		return err
	}
	layer := policy.LayerProject
	if pinned, _ := readRegular(c.pin()); string(pinned) != file.SHA256+"\n" {
		layer = policy.LayerUntrusted
		c.Notes = append(c.Notes, path+" is not trusted, so it can only tighten the policy; read it, then run `guard policy trust`")
	}
	c.fixed = append(c.fixed, policy.Source{Layer: layer, File: file})
	return nil
}

// pin is the file that holds the trusted hash of this workspace's policy.
func (c *Config) pin() string {
	return fmt.Sprintf("%s/trusted/%x", c.StateDir, sha256.Sum256([]byte(c.Workspace)))
}

// Trust pins the project's file as it was loaded, for later sessions, and
// returns it.
func (c *Config) Trust() (*policy.File, error) {
	for _, source := range c.fixed {
		if source.Layer == policy.LayerFlags {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(c.pin()), 0o700); err != nil {
			return nil, err
		}
		return source.File, os.WriteFile(c.pin(), []byte(source.SHA256+"\n"), 0o600)
	}
	return nil, fmt.Errorf("the workspace has no %s to trust", policy.ProjectFile)
}

// Distrust withdraws the trust in the project's file.
func (c *Config) Distrust() error {
	if err := os.Remove(c.pin()); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
