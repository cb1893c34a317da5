// Package approval puts asks before a human, and keeps the grants that answer
// them.
//
//	gate -> Request -> Desk -> terminal, or Store <- guard approve
//
// Grants and requests are files in the state directory, which the tree cannot
// reach, so nothing in it can make one. The package may import audit, policy,
// program, config and terminal.
package approval

import (
	"errors"
	"slices"
)

// Mode is how an ask is answered. It is a flag's value.
type Mode string

// The modes. The empty one means Prompt on a terminal, and Deny elsewhere.
const (
	Prompt Mode = "prompt"
	Wait   Mode = "wait"
	Deny   Mode = "deny"
)

// String implements pflag.Value.
func (m *Mode) String() string { return string(*m) }

// Type implements pflag.Value.
func (*Mode) Type() string { return "prompt|wait|deny" }

// Set implements pflag.Value.
func (m *Mode) Set(name string) error {
	if !slices.Contains([]Mode{Prompt, Wait, Deny}, Mode(name)) {
		return errors.New("choose prompt, wait or deny")
	}
	*m = Mode(name)
	return nil
}
