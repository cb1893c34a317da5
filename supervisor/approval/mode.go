// Package approval holds requests and the grants that answer them.
package approval

// Mode is how an ask is answered. It is a flag's value.
type Mode string

// The modes. The empty one means Prompt on a terminal, and Deny elsewhere.
const (
	Prompt Mode = "prompt"
	Wait   Mode = "wait"
	Deny   Mode = "deny"
)
