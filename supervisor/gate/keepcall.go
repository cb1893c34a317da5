package gate

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
	"guard/supervisor/snapshot"
)

// keeping says how the earlier state of a call is kept. The zero value keeps nothing.
type keeping struct {
	path string
	in   func(*snapshot.Snapshot, snapshot.Effect) error
	// needs is the file or directory that the caller must be able to write.
	needs *resolve.File
	// alters is the inode that the call changes or links to.
	alters *resolve.File
	// opens: the caller gets a descriptor by which to write it.
	opens bool
	// waits: it is one step of a call, which cannot be made again from its start.
	waits bool
}

func (k keeping) opening(writable bool) keeping {
	k.opens = writable
	return k
}

func (c *call) covers(f *resolve.File) bool {
	return !f.Unnamed && f.Process == 0 && c.asker().keeps(f.Path)
}

// file and name give the snapshot no path for what it does not cover.
func (c *call) file(f *resolve.File) snapshot.File {
	if !c.covers(f) {
		return snapshot.File{FD: f.FD}
	}
	return snapshot.File{FD: f.FD, Path: f.Path}
}

func (c *call) name(e *resolve.Entry) snapshot.File {
	f := c.file(&e.File)
	f.FD, f.Name = e.Dir.FD, strings.TrimRight(e.Name, "/")
	return f
}

// creating is for a new entry.
func (c *call) creating(e *resolve.Entry) keeping {
	entry := c.name(e)
	return keeping{path: entry.Path, in: func(s *snapshot.Snapshot, effect snapshot.Effect) error { return s.Create(entry, nil, effect) }}
}

// linking is for a new name of source.
func (c *call) linking(source *resolve.File, e *resolve.Entry) keeping {
	entry, file := c.name(e), c.file(source)
	if entry.Path == "" {
		return c.overwriting(source) // what is written by the new name will not be seen
	}
	return keeping{path: entry.Path, alters: source, in: func(s *snapshot.Snapshot, effect snapshot.Effect) error {
		return s.Create(entry, &file, effect)
	}}
}

// overwriting is for a call by which a file's content can change.
func (c *call) overwriting(f *resolve.File) keeping {
	file := c.file(f)
	return keeping{path: file.Path, needs: f, alters: f, in: func(s *snapshot.Snapshot, effect snapshot.Effect) error { return s.Write(file, effect) }}
}

// altering is for a change to metadata.
func (c *call) altering(f *resolve.File) keeping {
	file := c.file(f)
	return keeping{path: file.Path, alters: f, in: func(s *snapshot.Snapshot, effect snapshot.Effect) error { return s.Alter(file, effect) }}
}

func (c *call) removing(e *resolve.Entry) keeping {
	entry := c.name(e)
	return keeping{path: entry.Path, needs: &e.Dir, in: func(s *snapshot.Snapshot, effect snapshot.Effect) error { return s.Remove(entry, effect) }}
}

func (c *call) renaming(from, to *resolve.Entry, exchange bool) keeping {
	source, target := c.name(from), c.name(to)
	k := keeping{path: target.Path, needs: &to.Dir, in: func(s *snapshot.Snapshot, effect snapshot.Effect) error {
		return s.Rename(source, target, exchange, effect)
	}}
	if k.path == "" {
		k.path, k.needs = source.Path, &from.Dir
	}
	return k
}

// carryOut does what acts stand for if all are allowed, once the earlier state is
// kept. If it cannot be, that is a question of its own.
func (c *call) carryOut(k keeping, do func() error, acts ...act) error {
	if err := c.admit(acts...); err != nil {
		return err
	}
	record := func(id string) error {
		for i := range acts {
			if acts[i].op != policy.Read {
				acts[i].snapshot = id
			}
		}
		if err := c.enter(acts...); err != nil {
			return err
		}
		return do()
	}
	err := c.keepThen(k, record)
	failed, unkept := errors.AsType[*snapshot.KeepError](err)
	if !unkept {
		return err
	}
	verdict := policy.Verdict{Decision: policy.Ask, Rule: approval.NoSnapshotRule, Reason: "this could not be rolled back: " + failed.Err.Error()}
	op := policy.Write
	if acts[0].op == policy.Delete {
		op = policy.Delete
	}
	if err := c.permit(act{op: op, path: k.path, verdict: verdict}); err != nil {
		return err
	}
	if s := c.command().kept.snapshot.Load(); s != nil {
		s.Miss(k.path)
	}
	return record("")
}

// keepThen calls do with the id of the snapshot that has kept the earlier state, if any.
func (c *call) keepThen(k keeping, do func(id string) error) error {
	if store := c.config.Snapshots; store != nil && k.alters != nil && k.path == "" && k.alters.Is(unix.S_IFREG) {
		if err := store.Release(snapshot.File{FD: k.alters.FD, Path: k.alters.Path}, k.alters.Dev, k.alters.Ino); err != nil {
			return err
		}
	}
	if k.path == "" {
		return do("")
	}
	command := c.command()
	defer func() {
		if command.kept.sealed.Load() { // it ended while this call was under way
			c.seal(command)
		}
	}()
	for {
		s, err := c.asker().snapshotOf(command, c.caller.Cwd)
		if err != nil {
			return &snapshot.KeepError{Path: k.path, Err: err}
		}
		err = k.in(s, snapshot.Effect{
			Do: func() error { return do(s.ID()) }, Possible: func() error { return c.mayWrite(k.needs) },
			Opens: k.opens, Housekeeping: c.isHousekeeping(command, k.path), Yields: !k.waits,
		})
		if !errors.Is(err, snapshot.ErrClosed) {
			return err
		}
		command.kept.snapshot.CompareAndSwap(s, nil)
	}
}

// isHousekeeping reports whether the agent changes a file of its own, and for no tool call.
func (c *call) isHousekeeping(command *command, path string) bool {
	tool, _ := command.toolCall()
	return c.thread.process.command.Load() == nil && tool == "" && claude.Is(c.actor.Program) && claude.Housekeeping(path)
}

// wait is the reply to a call whose snapshot takes a while. No other call waits for that.
func (c *call) wait(delay *snapshot.Delay) reply {
	c.patient = true
	return reply{wait: func() reply {
		delay.Wait()
		return again
	}}
}

// reinstating returns what puts a file back that the command has deleted and may not make anew, or
// nil. Most rules refuse the delete too, but one about a rate, a content or reading cannot know.
func (c *call) reinstating(r *refusal) func() {
	if event := r.record.Event; event != audit.Write && event != audit.Read {
		return nil
	}
	s := c.command().kept.snapshot.Load()
	if s == nil || !s.Vacated(r.record.Path) {
		return nil
	}
	return func() {
		c.Exclusively(func() {
			if s.Reinstate(r.record.Path) == nil {
				r.advice = strings.TrimSuffix("the file that was there is back; "+r.advice, "; ")
			}
		})
	}
}

// mayWrite returns the error of a call that is bound to fail. Nothing need be
// copied for it, and nobody asked.
func (c *call) mayWrite(f *resolve.File) error {
	if f == nil {
		return nil
	}
	_, err := c.caller.Do(raw.New(unix.SYS_FACCESSAT2, here, raw.String(f.Handle()), raw.Int(unix.W_OK), raw.Int(unix.AT_EACCESS)))
	if err == unix.EACCES || err == unix.EROFS {
		return err
	}
	return nil
}
