package gate

import (
	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// linkat takes (dir, path, new dir, new path, flags).
func linkat(c *call) (reply, error) {
	flags := c.int(4)
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return reply{}, unix.EINVAL
	}
	defer c.names.share(c.umask())()
	source, err := c.fileAt(0, flags&unix.AT_SYMLINK_FOLLOW != 0, flags&unix.AT_EMPTY_PATH != 0)
	if err != nil {
		return reply{}, err
	}
	defer source.Close()
	entry, err := c.vacancyAt(2, false)
	if err != nil {
		return reply{}, err
	}
	defer entry.Close()
	if source.Mount != entry.Dir.Mount {
		return reply{}, unix.EXDEV
	}
	read, write := c.decide(policy.Action{Op: policy.Read}, &source), c.decide(policy.Action{Op: policy.Write}, &source)
	made := c.decide(policy.Action{Op: policy.Write, Beneath: source.Is(unix.S_IFLNK)}, &entry.File)
	if made.verdict.Decision != policy.Allow && c.policy.Load().Inspects(made.path) {
		// Such a file is judged by its content, which the other name could change
		// later. So it gets a copy, which serves a program that links to publish.
		if content, copied, err := c.copyInto(&entry.Dir, &source); err == nil {
			source.Close()
			source.FD = copied
			made = c.decide(policy.Action{Op: policy.Write, Change: &policy.Change{New: content}}, &entry.File)
		}
	}
	read.target, write.target, made.target = made.path, made.path, source.Path
	r, err := c.change(linkTo(&source, raw.Int(entry.Dir.FD), raw.String(entry.Name)), c.linking(&source, &entry), read, write, made)
	// A new name of a user's file may come to be its only one.
	if err == nil && (source.Links == 0 || c.madeMark(&source) != 0) {
		c.noteMade(&entry, 0, kindOf(&source))
	}
	return r, err
}

func linkTo(f *resolve.File, dir, name raw.Arg) raw.Call {
	return raw.New(unix.SYS_LINKAT, here, raw.String(f.Handle()), dir, name, raw.Int(unix.AT_SYMLINK_FOLLOW))
}
