// Package policy parses and compiles rules, and decides actions by them.
//
// It is pure: what it knows of files, programs and the time is handed to it.
// It may import only the packages beneath it.
package policy

import (
	"net/netip"
	"strconv"
)

// Op is a kind of operation.
type Op uint8

// The operations.
const (
	Exec Op = iota
	Read
	Write
	Delete
	Connect
	Listen
	Signal
	Debug
)

var opNames = []string{"exec", "read", "write", "delete", "connect", "listen", "signal", "debug"}

func (o Op) String() string { return opNames[o] }

// Decision is what a rule does with an action. A greater one is stricter.
type Decision uint8

// The decisions.
const (
	Allow Decision = iota
	Ask
	Deny
)

var decisionNames = []string{"allow", "ask", "deny"}

func (d Decision) String() string { return decisionNames[d] }

// Action is one operation put to the policy.
type Action struct {
	Op Op
	// Program is who acts; for Exec, the new program.
	Program *Program
	// Path is real and absolute. It is empty for Signal and Debug, and not
	// used for Exec. For Connect it is a Unix socket, "@name" if abstract.
	Path string
	// Host is the name that a Connect goes to, in lower case with no trailing
	// dot, or empty if none is known.
	Host string
	// Address is unmapped. It is invalid for a look-up of a name, and for a
	// name that a proxy resolves.
	Address netip.Addr
	Port    uint16
	// Lookup says that this is a DNS query for Host, or a reverse one for
	// Address. The port is not known yet, so an allow hits if it would for some
	// port, and a deny or ask that has ports does not hit.
	Lookup bool
	// Own says that the peer is a server of the tree itself.
	Own bool
	// Beneath says that a symbolic link is being put at Path, so whatever may
	// lie beneath Path is written too. For Delete, it says that Path is one.
	Beneath bool
	// Trial says that the action is only being considered. Rules with a
	// rate neither count it nor hit.
	Trial bool
	// Metadata says that only mode, owner, times or attributes change.
	Metadata bool
	// Directory says that Path is, or is being made, a directory.
	Directory bool
	// Change is what a write does to a file for which Inspects is true, if
	// that is known and final.
	Change *Change
	// Empty says that a file is made, and nothing can be written to it.
	Empty bool
	// FD holds the file, if it is not 0. A rule about secrets looks into that, and
	// else into what is at Path.
	FD int
	// Unopened says that the action will be decided again once the file is held, so
	// that nothing need be looked into yet.
	Unopened bool
	// Assigned says that the agent started the command to fill this file, or is itself who acts on it.
	Assigned bool
	// deletion marks the write that would put back what a Delete removes.
	deletion bool
}

// Change is the content of a file before and after it is replaced.
type Change struct{ Old, New []byte }

// kind is what a file operation touches, for the key `kinds`.
type kind uint8

const (
	kindFile kind = iota
	kindLink
	kindDirectory
	kindMetadata
	kindEmpty
	kindDeletion
	kindAssigned
)

var kindNames = []string{"file", "link", "directory", "metadata", "empty", "deletion", "assigned"}

// is reports whether the action is of one of the kinds, or none is given.
func (a *Action) is(kinds set[kind]) bool {
	switch {
	case a.Empty && kinds.has(kindEmpty), a.deletion && kinds.has(kindDeletion), a.Assigned && !a.Beneath && kinds.has(kindAssigned):
		return true
	case a.deletion && a.Beneath: // a file may take the link's place
		return kinds.admits(kindLink) || kinds.has(kindFile)
	case a.Beneath:
		return kinds.admits(kindLink)
	case a.Directory:
		return kinds.admits(kindDirectory)
	case a.Metadata:
		return kinds.admits(kindMetadata)
	}
	return kinds.admits(kindFile)
}

// Verdict is a decision and its grounds.
type Verdict struct {
	Decision Decision
	// Quiet asks for a refusal on the record, with no line on standard error.
	Quiet bool
	// Force and Admin say that an Ask needs `guard approve --force`, or an
	// admin's approval.
	Force, Admin bool
	// WholeLine says that a shell is refused for what its -c line holds.
	WholeLine bool
	// RunsPrograms says of an Ask that the server can run programs outside the
	// tree, so it must never be approved for always.
	RunsPrograms bool
	// Covered says of an Ask that the approval of a command above it is answer enough.
	Covered bool
	// Replaces says of an Ask about a Delete that its rule is about writing too, so
	// the yes must also be to putting something in the file's place.
	Replaces     bool
	Rule, Reason string
	// Tier is R0 to R3 for an exec, else empty.
	Tier string
	// Part is the command in a shell's line that the rule hit, if not the
	// shell itself.
	Part string
	// Version and SHA256 name the policy that decided.
	Version, SHA256 string
	// File and Line say where the rule is written.
	File string
	Line int
}

// set holds members of a small enumeration.
type set[T ~uint8] uint8

func setOf[T ~uint8](members ...T) (s set[T]) {
	for _, member := range members {
		s |= 1 << member
	}
	return s
}

func (s set[T]) has(member T) bool { return s&(1<<member) != 0 }

// admits is has for a key that may be left out.
func (s set[T]) admits(member T) bool { return s == 0 || s.has(member) }

var fileOps = setOf(Read, Write, Delete)

// Place names where a rule is written. Guard's own rules have no line.
func Place(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}
