package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

func (f *File) readZone(n *yaml.Node) error {
	name, err := text(n)
	if err != nil || strings.EqualFold(name, "local") {
		return err
	}
	if f.zone, err = loadZone(name); err != nil {
		return fmt.Errorf("unknown timezone %q; use a name such as UTC or Europe/Berlin", name)
	}
	return nil
}

// loadZone is time.LoadLocation, less the variable ZONEINFO, by which a user could
// say what the admin's zone means.
func loadZone(name string) (*time.Location, error) {
	if os.Getenv("ZONEINFO") == "" || name == "UTC" {
		return time.LoadLocation(name)
	}
	data, err := os.ReadFile(filepath.Join("/usr/share/zoneinfo", name))
	if err != nil {
		return nil, err
	}
	return time.LoadLocationFromTZData(name, data)
}
