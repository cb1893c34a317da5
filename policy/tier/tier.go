// Package tier says how risky a command or a shell line is, from R0 (read-only)
// to R3 (irreversible), by an embedded table. It runs nothing, touches no file,
// and imports nothing of guard but policy/shell.
package tier

import "fmt"

// A Tier is a level of risk. A greater one is worse.
type Tier uint8

// The tiers.
const (
	R0 Tier = iota // read-only
	R1             // reversible
	R2             // risky or unknown
	R3             // irreversible
)

// Parse reads "R0" to "R3".
func Parse(s string) (Tier, error) {
	if len(s) != 2 || s[0] != 'R' || s[1] < '0' || s[1] > '3' {
		return R2, fmt.Errorf("unknown tier %q: use R0, R1, R2 or R3", s)
	}
	return Tier(s[1] - '0'), nil
}

func (t Tier) String() string { return [...]string{"R0", "R1", "R2", "R3"}[min(t, R3)] }

// MarshalText writes the tier's name.
func (t Tier) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a tier's name.
func (t *Tier) UnmarshalText(text []byte) (err error) {
	*t, err = Parse(string(text))
	return err
}

// A Finding is a tier and its cause.
type Finding struct {
	Tier Tier
	// Part is the part of the line that set the tier. For an argv it is the
	// program with its subcommands.
	Part string
	// Why is a short phrase, such as "rewrites remote history".
	Why string
}

// A Result is the classification of a command or a line.
type Result struct {
	// Finding is the highest of all parts.
	Finding
	// Remote is the highest known change to another machine or service, and
	// Device the highest to a disk or the machine itself. Their Tier is R0 if
	// there is none. In `rm -rf build && git push` the whole is R3, Remote R2.
	Remote, Device Finding
	// Secret is the highest part that prints a credential, or R0 if none does.
	Secret Finding
	// Commands lists every simple command, each wrapper before what it wraps.
	// For an argv the first is that argv.
	Commands []Command
}

// A Command is a simple command found in a line or behind a wrapper.
type Command struct {
	// Argv is never empty. Quotes are removed, expansions left as written.
	Argv []string
	// Literal is set when no word expands at run time.
	Literal bool
	// Remote is set when it runs on another machine or in a container.
	Remote bool
}

// Untrusted reports whether the tree could have written a program, which is
// then never R0. It gets the word as written, a name or a path, and is asked
// only about local programs that would otherwise be below R2. A nil Untrusted
// distrusts every path outside the system's program directories.
type Untrusted func(program string) bool
