package gate

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/supervisor/approval"
	"guard/supervisor/resolve"
)

// refusal is the error of a handler that refuses its call. It is recorded once
// the handler has let go of its locks, because that waits for the disk.
type refusal struct {
	record audit.Record
	errno  unix.Errno
	// question is set if a human could lift it, and advice once none has.
	question *question
	advice   string
}

func (r *refusal) subject() string {
	if p := r.record.Program; p != nil {
		command := cmp.Or(audit.MaskLine(p.Line), audit.Quote(audit.Mask(p.Argv)))
		if p.Line == "" && (len(p.Argv) == 0 || !strings.Contains(path.Base(p.Exe), path.Base(p.Argv[0]))) {
			return p.Exe + " as " + command
		}
		return command
	}
	if r.record.Event == audit.Syscall {
		return strings.TrimSpace(r.record.Syscall + " " + r.record.Path)
	}
	return cmp.Or(r.record.Path, r.record.Target, r.record.Endpoint())
}

// Error returns the line that the caller is shown.
func (r *refusal) Error() string {
	return RefusalLine(&r.record, r.subject(), r.advice)
}

// RefusalLine says that an operation on a subject was refused, and what to do next.
func RefusalLine(record *audit.Record, subject, advice string) string {
	line := fmt.Sprintf("denied %s %s (rule %s)", record.Event, approval.Brief(subject), record.Rule)
	if record.Reason != "" {
		line += ": " + record.Reason
	}
	if advice != "" {
		line += "; " + advice
	}
	return audit.Printable(line)
}

// note records a refusal, and returns the line to show, if one is due.
func (g *Gate) note(r *refusal, p *process) string {
	log, tell := p.recent.note(repeat{r.record.Event, r.record.Rule, r.subject(), r.record.Quiet})
	if r.record.ToolCallID != "" && !r.record.Quiet {
		g.noteRefusal(r.record.ToolCallID, "guard: "+r.Error())
	}
	if log {
		if c := p.command.Load(); c != nil && !r.record.Quiet {
			r.record.During = c.text()
		}
		urgency := audit.Synced
		if r.record.Quiet {
			urgency = audit.Written // ps would otherwise wait for the disk at every process
		}
		_ = g.config.Log.Append(&r.record, urgency) // the log keeps it for when it can write again
	}
	if !tell {
		return ""
	}
	g.tally.refused()
	return "guard: " + r.Error() + "\n"
}

// refuse records a refusal and tells the caller why, on its standard error.
func (c *call) refuse(r *refusal) reply {
	if mend := c.reinstating(r); mend != nil {
		return reply{wait: func() reply {
			mend()
			if told := c.tell(r); told.wait != nil {
				return told.wait()
			}
			return failure(r.errno)
		}}
	}
	return c.tell(r)
}

func (c *call) tell(r *refusal) reply {
	line := c.note(r, c.thread.process)
	if line == "" || !c.canShow(&c.caller, line) {
		return failure(r.errno)
	}
	// A probe's errors are discarded on purpose, but a human must learn of a question.
	if r.question != nil && discardsErrors(&c.caller) {
		c.tally.withhold(line)
		return failure(r.errno)
	}
	stderr, err := c.borrow(unix.Stderr)
	if err != nil {
		c.tally.withhold(line)
		return failure(r.errno)
	}
	return reply{wait: func() reply { // a pipe may be full
		_, _ = unix.Write(stderr, []byte(line))
		return failure(r.errno)
	}}
}

// canShow reports whether a line may go to the caller's standard error. One
// that would land on a full-screen display, or nowhere, is kept for the closing summary.
func (g *Gate) canShow(caller *resolve.Caller, line string) bool {
	file, err := caller.Descriptor(unix.Stderr)
	if err == nil {
		defer file.Close()
		if !isTerminal(&file) || !isRaw(&file) {
			return true
		}
	}
	g.tally.withhold(line)
	return false
}

var nullDevice = unix.Mkdev(1, 3)

func discardsErrors(caller *resolve.Caller) bool {
	file, err := caller.Descriptor(unix.Stderr)
	if err != nil {
		return false
	}
	defer file.Close()
	return file.Is(unix.S_IFCHR) && file.Device == nullDevice
}

// Tell shows the user a line of guard's own during the run, or after it if a
// full-screen program has the terminal.
func (g *Gate) Tell(message string) {
	line := "guard: " + audit.Printable(message) + "\n"
	if g.canShow(&resolve.Caller{Resolver: g.config.Resolver, TID: os.Getpid()}, line) {
		fmt.Fprint(os.Stderr, line)
	}
}

// recent folds a process's refusals, so that a search of PATH or a retry makes
// one record, and an rm -r one line.
type recent struct {
	mu               sync.Mutex
	logged           map[repeat]time.Time
	told, lastDelete time.Time
}

type repeat struct {
	event         audit.Event
	rule, subject string
	quiet         bool
}

func (r *recent) note(refused repeat) (log, tell bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	lately := func(t time.Time) bool { return now.Sub(t) < foldWindow }
	if log = !lately(r.logged[refused]); log {
		if r.logged == nil || len(r.logged) >= 1024 {
			r.logged = map[repeat]time.Time{}
		}
		r.logged[refused] = now
	}
	if refused.quiet {
		return log, false
	}
	deleting := refused.event == audit.Delete
	tell = log && !lately(r.lastDelete) && (!deleting || !lately(r.told))
	if deleting {
		r.lastDelete = now
	}
	if tell {
		r.told = now
	}
	return log, tell
}
