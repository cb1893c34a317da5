package snapshot

import (
	"golang.org/x/sys/unix"
)

// worth says how much a kept content matters. Short of space, the least goes first.
type worth uint8

const (
	ownDraft    worth = iota // an in-between state of a file that the session made
	buildOutput              // what a build makes again
	draft                    // an in-between state of a user's file, whose first state is kept
	ignoredFile              // the only copy of another file that git ignores, or of what a rollback has undone
	onlyCopy
)

// origins follows which contents one session has written. Undoing it whole needs none of them.
type origins struct {
	files map[identity]*origin
	// users holds the paths at which it found a file that it had not written.
	users map[string]bool
}

type origin struct {
	size, mtime int64
	// open counts its descriptors, while any content is the session's.
	open int
}

func newOrigins() *origins { return &origins{map[identity]*origin{}, map[string]bool{}} }

func (o *origins) wrote(s *state) bool {
	known := o.files[s.id]
	return known != nil && (known.open > 0 || known.size == s.size && known.mtime == s.mtime)
}

// note takes the session's records in order.
func (o *origins) note(r *record) {
	known := o.files[r.id]
	switch {
	case r.idle || !r.is(unix.S_IFREG) || r.kind == made:
	case r.precedes() && !o.wrote(&r.state):
		delete(o.files, r.id)
		o.users[r.path] = true
	case r.kind == removed && r.links == 1, r.shared():
		delete(o.files, r.id)
	case r.kind == opened && known == nil:
		o.files[r.id] = &origin{open: 1}
	case r.kind == opened:
		known.open++
	case known != nil && r.until == 0 && (r.kind == closed || r.kind == left):
		if known.size, known.mtime = r.size, r.mtime; r.kind == closed {
			known.open = max(known.open-1, 0)
		}
	}
}

// worth is asked for a file's content before its record is noted.
func (o *origins) worth(r *record, info *Info, classes *classifier) worth {
	own := r.idle || o.wrote(&r.state)
	class, _ := classes.of(string(info.Workspace), r.path, false)
	switch {
	case r.kind == held: // it was asked for by name
		return onlyCopy
	case r.idle || own && !o.users[r.path]:
		return ownDraft
	case class == Build:
		return buildOutput
	case own:
		return draft
	case class == Ignored, info.Undoes != nil && !info.Forced && info.Format > 1:
		return ignoredFile
	}
	return onlyCopy
}
