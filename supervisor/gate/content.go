package gate

import (
	"crypto/rand"
	"errors"
	"io"
	"path"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// Some files, such as .git/config, are judged by what a change adds to them. That
// is sound only for a whole new file which nothing can alter afterwards.

// maxInspected is the largest file that is judged by its content.
const maxInspected = 16 << 20

// replacement returns what renaming from onto to does to the content there, if
// the policy cares.
// Precondition: names is held alone, so that no one is opening a file to write.
func (c *call) replacement(from *resolve.Entry, to *resolve.File) *policy.Change {
	if !from.File.Is(unix.S_IFREG) || !c.policy.Load().Inspects(to.Path) {
		return nil
	}
	c.backend.Outlast(WritableCopies)
	var change policy.Change
	var err error
	if c.final(&from.File) {
		change.New, err = c.content(&from.File)
	} else {
		change.New, err = c.detach(from)
	}
	if err == nil && to.FD > 0 {
		change.Old, err = c.content(to)
	}
	if err != nil {
		return nil
	}
	return &change
}

// leavesEmpty allows the refused write that would make a file, if the policy allows an
// empty one there. The caller must then get a descriptor that cannot write.
// A copy is made with O_EXCL, and is better asked about than cut short.
func (c *call) leavesEmpty(o *opening, file *resolve.File, write *act) bool {
	if write.verdict.Decision == policy.Allow || o.flags&(unix.O_ACCMODE|unix.O_EXCL) != unix.O_WRONLY {
		return false
	}
	empty := c.consult(policy.Action{Op: policy.Write, Empty: true, Trial: true}, file)
	// A trial passes over a rule with a rate, which must not pass for a rule about empty files.
	plain := c.consult(policy.Action{Op: policy.Write, Trial: true}, file)
	if empty.verdict.Decision != policy.Allow || plain.verdict.Decision == policy.Allow {
		return false
	}
	*write = empty
	return true
}

// final reports whether a file has one name, and is open for writing nowhere.
// The kernel grants a read lease only then.
func (c *call) final(f *resolve.File) bool {
	file, err := c.caller.Read(f)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return err != unix.EAGAIN && f.Links == 1
}

// detach puts a copy in a file's place and returns its content. A writer may be
// as innocent as a child that has forked and not yet exec'd.
func (c *call) detach(e *resolve.Entry) ([]byte, error) {
	if c.decide(policy.Action{Op: policy.Write, Trial: true}, &e.File).verdict.Decision != policy.Allow {
		return nil, unix.EACCES
	}
	content, fd, err := c.copyInto(&e.Dir, &e.File)
	if err != nil {
		return nil, err
	}
	copied := resolve.File{FD: fd}
	defer copied.Close()
	beside := resolve.Entry{Dir: e.Dir, Name: "." + rand.Text()}
	beside.File.Path = path.Join(e.Dir.Path, beside.Name)
	dir, temporary := raw.Int(e.Dir.FD), raw.String(beside.Name)
	perform := func(call raw.Call, k keeping) error {
		k.waits = true
		return c.keepThen(k, func(string) error {
			_, err := c.caller.Do(call)
			return err
		})
	}
	if err := perform(linkTo(&copied, dir, temporary), c.creating(&beside)); err != nil {
		return nil, err
	}
	if err = perform(raw.New(unix.SYS_RENAMEAT, dir, temporary, dir, raw.String(e.Name)), c.renaming(&beside, e, false)); err != nil {
		_, _ = c.caller.Do(raw.New(unix.SYS_UNLINKAT, dir, temporary, raw.Int(0)))
	}
	return content, err
}

func (c *call) content(f *resolve.File) ([]byte, error) {
	if !f.Is(unix.S_IFREG) || f.Size > maxInspected {
		return nil, unix.EINVAL
	}
	file, err := c.caller.Read(f)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxInspected+1))
	if len(content) > maxInspected {
		return nil, unix.EFBIG
	}
	return content, err
}

// copyInto returns a file's content, and a nameless copy of it in dir.
func (c *call) copyInto(dir, source *resolve.File) (content []byte, fd int, err error) {
	if source.UID != c.caller.FileUID() || c.decide(policy.Action{Op: policy.Read, Trial: true}, source).verdict.Decision != policy.Allow {
		return nil, -1, unix.EPERM
	}
	if content, err = c.content(source); err != nil {
		return nil, -1, err
	}
	if fd, err = c.caller.Reopen(dir, unix.O_TMPFILE|unix.O_WRONLY, source.Mode&0o777); err != nil {
		return nil, -1, err
	}
	if n, err := unix.Write(fd, content); n < len(content) || unix.Fsync(fd) != nil {
		unix.Close(fd)
		return nil, -1, errors.Join(err, io.ErrShortWrite)
	}
	return content, fd, nil
}
