package supervisor

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"guard/seccomp"
	"guard/supervisor/gate"
	"guard/supervisor/raw"
	"guard/tracer"
)

// Backend is how trapped calls reach the gate. It is a flag's value.
type Backend string

// The backends.
const (
	Auto    Backend = "auto"
	Seccomp Backend = "seccomp"
	Ptrace  Backend = "ptrace"
)

// String implements pflag.Value.
func (b *Backend) String() string { return string(*b) }

// Type implements pflag.Value.
func (*Backend) Type() string { return "auto|seccomp|ptrace" }

// Set implements pflag.Value.
func (b *Backend) Set(name string) error {
	if !slices.Contains([]Backend{Auto, Seccomp, Ptrace}, Backend(name)) {
		return errors.New("choose auto, seccomp or ptrace")
	}
	*b = Backend(name)
	return nil
}

// plan is a backend, fitted to what this kernel offers.
type plan struct {
	backend   Backend
	features  seccomp.Features
	transport seccomp.Transport
	mode      tracer.Mode
	filter    []unix.SockFilter
	// channel is the number of the ptrace backend's channel in the tree.
	channel int
	shield  []seccomp.Rule
	notes   []string
	// confinement puts the first process under Landlock, if the profile asks for that.
	confinement []raw.Call
}

func (p *plan) choose(wanted Backend) error {
	if err := CheckYama(); err != nil {
		return err
	}
	p.features = seccomp.Probe()
	switch missing := p.features.Notify; {
	case p.features.Filter != nil:
		return p.features.Filter
	case wanted == Seccomp && missing != nil:
		return fmt.Errorf("%w; use --backend ptrace", missing)
	case wanted == Auto && missing != nil:
		p.notes = append(p.notes, fmt.Sprintf("%v; using the slower ptrace backend", missing))
		wanted = Ptrace
	}
	p.backend, p.transport, p.mode = Seccomp, seccomp.Notify, tracer.NoCalls
	if wanted == Ptrace {
		p.backend, p.transport, p.mode = Ptrace, seccomp.Trace, tracer.FilteredCalls
		if p.features.Outranked {
			p.transport, p.mode = seccomp.None, tracer.AllCalls
		}
		// High enough to be out of the way, low enough to keep forks cheap.
		p.channel = int(min(raw.Inherited().Files.Cur, 1024)) - 3
		p.shield = channelRules(p.channel)
	}
	return p.compile(gate.TrapReads)
}

func (p *plan) compile(reads gate.Reads) (err error) {
	p.filter, err = seccomp.Compile(append(gate.Rules(reads), p.shield...), p.transport)
	return err
}
