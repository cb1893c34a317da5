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

	// These are made when first asked for.
	command, commandSHA256 string
	depth                  int      // from 1
	top                    *Process // the last of the first links of its chain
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

// The links that are shown of a long chain.
const firstLinks, lastLinks = 8, 24

// Outline is Chain, less the links after the first eight and before the last so many,
// which it counts. A script that execs itself makes a chain as long as its log.
func (p *Process) Outline(last int) (links []*Process, between int) {
	if p == nil {
		return nil, 0
	}
	p.measure()
	for link := p; link != p.top && len(links) < last; link = link.Caller {
		links = append(links, link)
	}
	slices.Reverse(links)
	return append(p.top.Chain(), links...), p.depth - p.top.depth - len(links)
}

func (p *Process) measure() {
	if p.depth > 0 {
		return
	}
	if p.depth, p.top = 1, p; p.Caller != nil {
		p.Caller.measure()
		if p.depth += p.Caller.depth; p.depth > firstLinks {
			p.top = p.Caller.top
		}
	}
}
