package gate

import (
	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/seccomp"
	"guard/supervisor/resolve"
)

type handler func(*call) (reply, error)

// entry is one row of the table.
type entry struct {
	name string
	rule seccomp.Rule
	// kind says, for the docs, what the gate does with the call.
	kind   string
	layout layout
	handle handler
	// privileged: the call can change nothing unless guard has privileges.
	privileged bool
	// flags is the argument that holds an open's flags, or zero.
	flags int
}

// Reads says who decides an open that only reads.
type Reads bool

// The choices.
const (
	TrapReads Reads = false // the gate
	PassReads Reads = true  // Landlock
)

// layout gives a handler its arguments, so that one serves each family of calls.
// With none, they are as the caller passed them.
type layout []operand

// operand is the caller's argument, or a constant if arg is negative.
type operand struct {
	arg   int
	value uint64
	// flags: only the low 32 bits count, since the rest are guard's own.
	flags bool
}

func arg(i int) operand        { return operand{arg: i} }
func flagsIn(i int) operand    { return operand{arg: i, flags: true} }
func constant(v int64) operand { return operand{arg: -1, value: uint64(v)} }

var (
	a0, a1, a2, a3, a4 = arg(0), arg(1), arg(2), arg(3), arg(4)

	zero     = constant(0)
	cwd      = constant(unix.AT_FDCWD)
	noFollow = constant(unix.AT_SYMLINK_NOFOLLOW)
	byFD     = constant(byDescriptor)
)

func (l layout) apply(given *[6]uint64) (args [6]uint64) {
	if l == nil {
		return *given
	}
	for i, o := range l {
		switch {
		case o.flags:
			args[i] = uint64(uint32(given[o.arg]))
		case o.arg >= 0:
			args[i] = given[o.arg]
		default:
			args[i] = o.value
		}
	}
	return args
}

func row(kind, name string, nr int, handle handler, layout ...operand) entry {
	return entry{name: name, rule: seccomp.Rule{Nr: nr}, kind: kind, layout: layout, handle: handle}
}

func (e entry) when(conditions ...seccomp.Condition) entry {
	e.rule.When = conditions
	return e
}

// opening makes e an open whose flags the filter can see. O_PATH gives no access,
// and what is done through it is gated.
func (e entry) opening(flags int) entry {
	e.flags = flags
	return e.when(seccomp.Lacks(flags, unix.O_PATH))
}

// changing splits an open into a row for each flag by which it can change a file.
// O_TMPFILE needs one of them too.
func (e entry) changing() (rows []*entry) {
	for _, flag := range []uint64{unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, unix.O_TRUNC} {
		rows = append(rows, new(e.when(seccomp.Masked(e.flags, unix.O_PATH|flag, flag))))
	}
	return rows
}

func (e entry) ifPrivileged() entry {
	e.privileged = true
	return e
}

// absent makes a call fail in the filter, as on a kernel without it.
func absent(name string, nr int, errno unix.Errno) entry {
	return entry{name: name, rule: seccomp.Rule{Nr: nr, Errno: errno}, kind: "absent"}
}

const closedDoor = "closed-door"

// door refuses a call, on the record, whose effect guard could not gate.
func door(name string, nr int, reason string) entry {
	return row("closed", name, nr, shut(denial(closedDoor, reason), unix.EACCES))
}

// quietDoor is a door that programs try in passing, and do without.
func quietDoor(name string, nr int, errno unix.Errno, reason string) entry {
	return row("closed quietly", name, nr, shut(quietly(denial(closedDoor, reason)), errno))
}

func shut(verdict policy.Verdict, errno unix.Errno) handler {
	return func(c *call) (reply, error) {
		record := c.record(&act{verdict: verdict})
		record.Event = audit.Syscall
		return reply{}, &refusal{record: record, errno: errno}
	}
}

// table finds a call's entry by its number.
type table [seccomp.Newest + 1][]*entry

func index(reads Reads) (t table) {
	for _, e := range needed(reads) {
		if e.handle != nil {
			t[e.rule.Nr] = append(t[e.rule.Nr], e)
		}
	}
	return t
}

func (t *table) find(s *Syscall) *entry {
	if s.Nr >= 0 && s.Nr < len(t) {
		for _, e := range t[s.Nr] {
			if e.rule.Matches(&s.Args) {
				return e
			}
		}
	}
	return nil
}

func needed(reads Reads) (list []*entry) {
	all := entries()
	for i := range all {
		switch e := &all[i]; {
		case e.flags != 0 && reads == PassReads:
			list = append(list, e.changing()...)
		case !e.privileged || resolve.Privileged():
			list = append(list, e)
		}
	}
	return list
}

// Rules returns what the filter must trap or fail.
func Rules(reads Reads) (rules []seccomp.Rule) {
	for _, e := range needed(reads) {
		rules = append(rules, e.rule)
	}
	return rules
}
