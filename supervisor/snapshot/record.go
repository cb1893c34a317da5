package snapshot

import (
	"encoding/binary"
	"path"
)

// kind says what a record tells. A call's records are those of the state before it,
// which are written first, then those of what it left, and done.
type kind uint8

const (
	made      kind = iota + 1 // nothing was at the path; to, if set, names the blob that a rollback moves there
	changed                   // this file was there, and is changed in place
	held                      // this file was there, and anything may become of it
	removed                   // this file was there, and loses the name
	renamed                   // this file was there, and goes to the other path
	exchanged                 // as renamed, and what is there comes here
	done                      // the call of the records before has been made
	left                      // the command left this, or nothing; with no path, under the inode's other names
	unsettled                 // what it left is not known
	again                     // what is there changes or goes, and the snapshot has no need to keep it
	opened                    // as left, and the command has it open for writing; names is as for closed
	closed                    // it left this inode so; names has the snapshots that had it open too, and outsider
	summed                    // this blob has this checksum
)

// outsider stands for a writer that is none of the session's commands.
const outsider = "?"

// flags are a record's marks.
type flags uint8

const (
	moved        flags = 1 << iota // the blob is the file itself
	hasSum                         // the blob has a checksum
	cloned                         // the blob may share blocks with other files
	housekeeping                   // the call was the agent's housekeeping
	timesOnly                      // of a directory whose entries change: the rest of its state is not the command's concern
)

// record is an entry of the journal. Those of one call have the same time.
type record struct {
	kind     kind
	flags    flags
	time     int64
	path, to string
	state
	// blob numbers the kept content from 1, and cost is the room that it took.
	blob int64
	cost int64
	sum  uint32
	// names lists a directory that is held.
	names []string
	// former is the inode for which a rollback made the one that it left.
	former identity

	// The rest is not stored. dir is the snapshot's directory.
	dir string
	// intact: the blob has that sum. data stands for the blob of a merge.
	intact bool
	data   []byte
	// idle: it is about an open for writing that showed no change.
	idle bool
	// format1: its journal does not tell what each call left.
	format1 bool
	// until is the latest time at which the command can have changed a file whose end is not known.
	until int64
}

func (r *record) has(f flags) bool { return r.flags&f != 0 }

// precedes reports whether the record is one that comes before its call.
func (r *record) precedes() bool { return r.kind < done || r.kind == again }

// codec reads or writes a record, so that its layout is given once.
type codec struct {
	data            []byte
	reading, broken bool
	format1         bool
}

func number[T ~uint8 | ~uint32 | ~uint64 | ~int64 | ~int](c *codec, fields ...*T) {
	for _, field := range fields {
		if !c.reading {
			c.data = binary.AppendUvarint(c.data, uint64(*field))
		} else if value, n := binary.Uvarint(c.data); n > 0 {
			*field, c.data = T(value), c.data[n:]
		} else {
			c.broken = true
		}
	}
}

// length returns a count of things that each take a byte or more.
func (c *codec) length(n int) int {
	if number(c, &n); c.reading && (n < 0 || n > len(c.data)) {
		c.broken = true
		return 0
	}
	return n
}

func (c *codec) text(s *string) {
	if n := c.length(len(*s)); c.reading {
		*s, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *s...)
	}
}

func (c *codec) texts(list *[]string) {
	if n := c.length(len(*list)); c.reading && n > 0 {
		*list = make([]string, n)
	}
	for i := range *list {
		c.text(&(*list)[i])
	}
}

func (c *codec) record(r *record) {
	number(c, &r.kind)
	number(c, &r.time)
	if c.text(&r.path); !c.format1 {
		number(c, &r.flags)
	}
	if number(c, &r.mode); r.mode == 0 {
		return
	}
	number(c, &r.uid, &r.gid, &r.links, &r.sum)
	number(c, &r.id.dev, &r.id.ino, &r.former.dev, &r.former.ino, &r.device)
	number(c, &r.id.born, &r.former.born, &r.size, &r.atime, &r.mtime, &r.ctime, &r.blob, &r.cost)
	if c.format1 {
		number(c, &r.flags)
	}
	c.text(&r.to)
	c.text(&r.target)
	c.texts(&r.attributes)
	c.texts(&r.names)
}

func (r *record) valid() bool {
	clean := func(p string) bool { return path.IsAbs(p) && path.Clean(p) == p }
	switch r.kind {
	case done:
		return true
	case closed, summed:
		return r.exists()
	case left:
		return clean(r.path) || r.path == "" && r.exists()
	case made, unsettled, again:
		return clean(r.path)
	case changed, held, removed, opened:
		return clean(r.path) && r.exists() && len(r.attributes)%2 == 0 && r.size >= 0
	case renamed, exchanged:
		return clean(r.path) && r.exists() && clean(r.to)
	}
	return false
}
