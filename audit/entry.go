package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"
)

// Entry is a record joined with what it refers to.
type Entry struct {
	Record
	// Seq numbers the records of a session from 1, and never changes.
	Seq     uint64
	Time    time.Time
	Session *Session
	// Process is who acted or, for an exec, the new program. It is nil if the
	// record names none.
	Process *Process
	// Result is how the program of an exec or exit, or on a session-end the session, ended.
	// It is nil while that is unknown.
	Result  *Result
	Summary Summary // session-end only

	place place
}

// Result is how a process ended.
type Result struct {
	ExitCode     int
	Duration     time.Duration
	StdoutSHA256 string // empty if unknown
}

// Process is a program as it ran, linked to the program that started it.
type Process struct {
	Program
	PID    int
	Caller *Process // nil for the first program

	command, commandSHA256 string // made when first asked for
}

// Command returns the model's own line if there is one, else the quoted argv.
func (p *Process) Command() string {
	if p.Line != "" {
		return p.Line
	}
	if p.command == "" {
		p.command = Quote(p.Argv)
	}
	return p.command
}

// CommandSHA256 hashes Command. That is already masked, so the hash is no help
// in guessing a weak password.
func (p *Process) CommandSHA256() string {
	if p.commandSHA256 == "" {
		sum := sha256.Sum256([]byte(p.Command()))
		p.commandSHA256 = hex.EncodeToString(sum[:])
	}
	return p.commandSHA256
}

// Chain returns every program from the session's first down to p.
func (p *Process) Chain() (chain []*Process) {
	for ; p != nil; p = p.Caller {
		chain = append(chain, p)
	}
	slices.Reverse(chain)
	return chain
}
