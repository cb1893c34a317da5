// Package supervisor runs a session: it launches a program under the gate, wires
// a backend to it, and tears the tree down. It is the only package that knows
// both the gate and the backends.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
	"guard/supervisor/network"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
	"guard/supervisor/snapshot"
	"guard/supervisor/terminal"
	"guard/tracer"
)

// The exit statuses that are guard's and not the program's.
const (
	ExitFailed   = 125
	ExitRefused  = 126
	ExitNotFound = 127
)

// Options describes a session.
type Options struct {
	Argv    []string
	Policy  config.Options
	Backend Backend
	// Wait keeps the session until the last descendant ends by itself.
	Wait bool
	// ForAgent says that the program is guard's own, and runs a line for an agent outside.
	ForAgent bool
	// Outlived, if set, is called with the program's status if it leaves others running.
	Outlived func(status int)
	// Ask says how an ask is answered, and AskTimeout how long it may take.
	Ask        approval.Mode
	AskTimeout time.Duration
	// Kind and ID name the session in the log. With no ID it is a new one.
	Kind    audit.Kind
	ID      string
	Version string
	// Say shows the user a line.
	Say func(string)
}

// Result is how a session went. Status is set even with an error.
type Result struct {
	ID     string
	Status int
	gate.Summary
}

type session struct {
	options   Options
	config    *config.Config
	plan      plan
	log       *logbook.Log
	gate      *gate.Gate
	snapshots *snapshot.Store
	tracer    *tracer.Tracer
	job       *job
	// terminal is where questions are asked, or nil.
	terminal *terminal.Terminal
	// leader leads the session on the tree's terminal, if there is one.
	leader  int
	witness *witness
	signals <-chan os.Signal

	// injected holds the threads that are making a call of guard's.
	injected sync.Map
	// copies has a lock for each kind of gate.Copies, which is shared while one is open.
	copies [gate.WritableCopies + 1]sync.RWMutex

	first   *launch
	ended   bool
	status  int
	failure atomic.Pointer[error]
}

// Run runs a session to its end. It takes over the process: its signals, its
// children, its working directory and all descriptors but standard error.
func Run(options Options) (Result, error) {
	result := Result{Status: ExitFailed}
	if gate.InSession() {
		return result, errors.New("this is already a guard session, and sessions do not nest: run the program directly")
	}
	// The tracer is this thread, and the tree dies with it.
	runtime.LockOSThread()
	s := &session{options: options, status: ExitFailed}
	planned := make(chan error)
	go func() {
		err := s.plan.choose(options.Backend)
		s.signals = catchSignals()
		planned <- err
	}()
	var err error
	s.config, err = config.Load(options.Policy)
	if err = errors.Join(err, <-planned); err != nil {
		return result, err
	}
	path, err := findProgram(options.Argv[0])
	if err != nil {
		result.Status = launchStatus(err)
		return result, fmt.Errorf("%s: %w", audit.Printable(options.Argv[0]), err)
	}
	if err := s.confine(path); err != nil {
		return result, err
	}
	for _, note := range append(s.plan.notes, s.config.Notes...) {
		options.Say(note)
	}
	if err := s.openTerminal(); err != nil {
		return result, err
	}
	defer s.closeTerminal()
	id, err := s.openLog()
	if err != nil {
		return result, err
	}
	if err = s.supervise(path, id); err == nil {
		result.ID = id
	}
	if s.gate != nil {
		result.Summary = s.gate.Summary()
	}
	result.Status = s.status
	if logErr := s.log.Close(result.Status, result.Summary.Summary); logErr != nil {
		result.Status, err = ExitFailed, errors.Join(err, fmt.Errorf("the end of the log is lost: %w", logErr))
	}
	return result, err
}

func (s *session) supervise(path, id string) error {
	resolver, err := resolve.Open()
	if err != nil {
		return err
	}
	// Orphans must stay guard's descendants, or Yama would bar it from them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become the subreaper: %w", err)
	}
	if s.first, err = fork(s.fork, path, s.options.Argv, id, &s.plan); err != nil {
		return err
	}
	services := network.New(os.Environ())
	defer services.Close()
	defer s.openGate(id, resolver, services)()
	defer s.openReception()()
	if s.terminal != nil {
		s.gate.SetTerminals(s.terminal.Device(), s.terminal.Pty(), s.leader, s.witness.pid)
	}
	s.job = newJob(s.first.PID, s.signals, s.terminal, s.witness)
	defer s.job.close()
	raw.EnableNudge()
	s.tracer, err = tracer.Seize(s.first.PID, tracer.Config{Mode: s.plan.mode, Observer: observer{s}, Channel: s.first.channel, Nudge: raw.Nudge, Heed: raw.Heed})
	if err != nil {
		_ = unix.Kill(s.first.PID, unix.SIGKILL)
		return fmt.Errorf("%w; a debugger, a container's profile or kernel.yama.ptrace_scope above 1 may forbid it", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go s.config.Watch(ctx, s.reload)
	s.offerStop()
	go s.begin()

	defer raw.SetMask(raw.SetMask(raw.All))
	err = s.tracer.Run()
	s.signalAll(unix.SIGKILL) // those that a debugger had
	if failure := s.failure.Load(); failure != nil {
		err = *failure
	}
	if err != nil {
		s.status = ExitFailed
		return err
	}
	return s.launchError()
}

// begin lets the first process go on, and serves its filter.
func (s *session) begin() {
	listener, err := s.first.start()
	switch {
	case err != nil:
		s.fail(err)
	case s.plan.backend == Seccomp:
		s.serve(listener)
	}
}

// launchError says why the program did not start, unless a refusal has.
func (s *session) launchError() error {
	if s.first.execed {
		return nil
	}
	err := s.first.err()
	if err == nil {
		return nil // killed on the way
	}
	if s.status = launchStatus(err); s.gate.Summary().Refusals > 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", audit.Printable(s.options.Argv[0]), err)
}

// reload puts a changed policy in force, or says why the last one stays.
func (s *session) reload(next *policy.Policy, err error) {
	record := audit.Record{Event: audit.Policy}
	if err != nil {
		record.Reason = "the last good policy stays in force: " + err.Error()
	} else {
		record.Reason = s.unconfined(next)
		record.PolicyVersion, record.PolicySHA256 = next.Version(), next.SHA256()
		defer s.gate.SetPolicy(next)
	}
	if record.Reason != "" {
		s.gate.Tell(record.Reason)
	}
	_ = s.log.Append(&record, audit.Written) // if this fails, so does all that the policy would allow
}
