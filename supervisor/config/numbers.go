package config

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"guard/audit"
)

// Count is a whole number, 0 or more, in the settings or a flag. Into a plain int
// YAML reads 1.000 as 1, and both it and pflag read 0100 as 64.
type Count int

// Set implements pflag.Value.
func (c *Count) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || strconv.Itoa(n) != text {
		return fmt.Errorf("%q is not a count; write plain digits, such as 1000, with no separator, sign or leading zero", text)
	}
	*c = Count(n)
	return nil
}

func (c *Count) String() string { return strconv.Itoa(int(*c)) }

// Type implements pflag.Value.
func (*Count) Type() string { return "count" }

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *Count) UnmarshalYAML(n *yaml.Node) error { return atLine(n, c.Set(n.Value)) }

// Size is a number of bytes, written as 500MB or 2 GiB.
type Size int64

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Size) UnmarshalYAML(n *yaml.Node) error {
	size, err := humanize.ParseBytes(n.Value)
	*s = Size(size)
	switch {
	case err != nil || *s <= 0:
		err = fmt.Errorf("%q is not a size; try 500MB or 2GB", n.Value)
	case size < humanize.MByte && strings.Trim(n.Value, "0123456789.") == "":
		err = fmt.Errorf("%q has no unit; write one, such as B, MB or GB", n.Value)
	default:
		err = audit.CheckSeparators(n.Value)
	}
	return atLine(n, err)
}

// atLine gives an error the form in which settingsError finds its place.
func atLine(n *yaml.Node, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", n.Line, err)
}
