package snapshot

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"guard/audit"
)

// FileDiff is how a command changed one file. For a kept output, Path is its name,
// Notes its command and Patch its text.
type FileDiff struct {
	Change
	// Notes say in words what no patch shows: modes, links, and why there is none.
	Notes []audit.Text `json:"notes,omitempty"`
	// Patch holds the hunks of a unified diff.
	Patch audit.Text `json:"patch,omitempty"`
}

const (
	// maxDiffed is the largest file that is compared by lines.
	maxDiffed = 1 << 20
	// maxRead bounds all that one diff reads.
	maxRead = 64 << 20
)

// DiffOptions says which contents a diff gives.
type DiffOptions struct {
	// Names leaves out all of them, and the notes.
	Names bool
	// Show, if set, must allow a path.
	Show func(path string) bool `json:"-"`
}

// Diff returns what a snapshot's command changed; for a checkpoint, what has changed since.
func (st *Store) Diff(id string, o DiffOptions) ([]FileDiff, error) {
	all, _ := st.List(Filter{})
	info, err := st.find(all, id)
	if err != nil {
		return nil, err
	}
	records, err := st.history(&info, false)
	if err != nil {
		return nil, err
	}
	d := differ{store: st, show: o.Show, budget: maxRead}
	defer d.disk.close()
	for _, other := range all {
		if other.ID != info.ID && (other.Status == Running || !other.End.Before(info.Start)) {
			d.later = append(d.later, other.ID)
		}
	}
	var w world = &d.disk
	if !info.Checkpoint && slices.ContainsFunc(records, func(r *record) bool { return r.kind == left }) {
		w = newAftermath(records, &d.disk)
	}
	p := newPlan(w, records, search{formers: func() map[identity]identity { return st.formers(all) }})
	changes, _ := p.changes()
	var diffs []FileDiff
	for _, c := range changes {
		diff := FileDiff{Change: c}
		if c.Action == Modified || !o.Names { // only its content tells whether it was
			diff = d.file(c)
		}
		if c.Action != Modified || diff.Notes != nil || diff.Patch != "" {
			diffs = append(diffs, diff)
		}
	}
	for i, output := range info.Outputs {
		diff := FileDiff{Change: Change{Action: Kept, Path: output.Name}, Notes: []audit.Text{output.Line}}
		f, err := os.Open(st.outputPath(info.ID, i))
		text, why := d.read(f, err, min(output.Size, maxDiffed))
		if diff.Patch = audit.Text(text); why != "" || output.Size > maxDiffed {
			diff.note("%s; all %s are in %s", cmp.Or(why, "cut short"), size(output.Size), st.outputPath(info.ID, i))
		}
		diffs = append(diffs, diff)
	}
	for i := 0; o.Names && i < len(diffs); i++ {
		diffs[i].Notes, diffs[i].Patch = nil, ""
	}
	return diffs, p.err
}

// aftermath is the tree as a snapshot says that its command left it.
type aftermath struct {
	states map[string]state
	names  map[string][]string
}

func newAftermath(records []*record, d *disk) *aftermath {
	a := &aftermath{states: map[string]state{"/": {mode: unix.S_IFDIR}}, names: map[string][]string{}}
	for _, r := range records {
		s := r.state
		if r.kind == unsettled {
			s, _ = d.stat(r.path)
		} else if r.kind != left {
			continue
		}
		for name := r.path; s.exists(); name, s = path.Dir(name), (state{mode: unix.S_IFDIR}) {
			_, known := a.states[name]
			if !known || name == r.path {
				a.states[name] = s
			}
			if known {
				break
			}
			a.names[path.Dir(name)] = append(a.names[path.Dir(name)], path.Base(name))
		}
	}
	return a
}

func (a *aftermath) stat(name string) (state, error)   { return a.states[name], nil }
func (a *aftermath) list(dir string) ([]string, error) { return a.names[dir], nil }

type differ struct {
	store  *Store
	show   func(string) bool
	disk   disk
	budget int64
	// later names the snapshots that may hold what the command left, and versions
	// their blobs, once one is needed.
	later    []string
	versions map[version]*record
}

type version struct {
	id          identity
	size, mtime int64
}

func (f *FileDiff) note(format string, args ...any) {
	f.Notes = append(f.Notes, audit.Text(fmt.Sprintf(format, args...)))
}

func size(n int64) string { return humanize.Bytes(uint64(n)) }

func (d *differ) file(c Change) FileDiff {
	diff := FileDiff{Change: c}
	var was, now state
	if c.before != nil {
		was = c.before.then
	}
	if c.after != nil {
		now = c.after.now
	}
	diff.describe(&was, &now)
	untouched := c.before == c.after && !c.before.rewrite
	if (was.is(unix.S_IFREG) || now.is(unix.S_IFREG)) && !untouched {
		d.compare(&diff, &was, &now)
	}
	if diff.Notes == nil && diff.Patch == "" && c.Action == Modified && !c.Dir && was.mtime != now.mtime {
		diff.note("only its time changed")
	}
	return diff
}

func (f *FileDiff) describe(was, now *state) {
	both := was.exists() && now.exists()
	if both && was.mode != now.mode {
		f.note("mode %04o -> %04o", was.permissions(), now.permissions())
	}
	if both && (was.uid != now.uid || was.gid != now.gid) {
		f.note("owner %d:%d -> %d:%d", was.uid, was.gid, now.uid, now.gid)
	}
	if was.target != now.target && both {
		f.note("link to %s, was to %s", now.target, was.target)
	} else if was.target != now.target {
		f.note("link to %s", was.target+now.target)
	}
}

func (d *differ) compare(diff *FileDiff, was, now *state) {
	sizes := size(was.size + now.size)
	if was.exists() && now.exists() {
		sizes = size(was.size) + " -> " + size(now.size)
	}
	var before, after, why string
	switch {
	case was.id == now.id && was.ctime == now.ctime && was.like(now):
		return
	case d.show != nil && (!d.show(string(diff.Path)) || diff.From != "" && !d.show(string(diff.From))):
		why = "content withheld"
	case was.size > maxDiffed || now.size > maxDiffed:
		why = "too large to compare"
	case was.exists() && diff.before.blob == nil:
		why = "a hard link whose content stayed under another name"
	case was.exists():
		f, err := diff.before.blob.openBlob()
		before, why = d.read(f, err, diff.before.blob.size)
	}
	if why == "" && now.size > 0 {
		after, why = d.content(string(diff.Path), now)
	}
	if why == binaryFile && was.like(now) && was.id == now.id {
		return
	} else if why != "" {
		diff.note("%s (%s)", why, sizes)
		return
	}
	_, hunks, _ := strings.Cut(udiff.Unified("a", "b", before, after), "+++ b\n")
	diff.Patch = audit.Text(hunks)
}

// content finds what a command left: on the disk, or in the snapshot that changed it next.
func (d *differ) content(name string, s *state) (text, why string) {
	if f, err := d.disk.cursor.at(name); err == nil {
		if now, _ := f.stat(); now.is(unix.S_IFREG) && now.size == s.size && now.mtime == s.mtime {
			if fd, err := f.open(unix.O_RDONLY); err == nil {
				return d.read(os.NewFile(uintptr(fd), name), nil, s.size)
			}
			return "", "it cannot be read"
		}
	}
	if d.versions == nil {
		d.versions = map[version]*record{}
		for _, id := range d.later {
			records, _ := d.store.readJournal(id)
			for _, r := range records {
				if r.blob != 0 {
					d.versions[version{r.id, r.size, r.mtime}] = r
				}
			}
		}
	}
	if r := d.versions[version{s.id, s.size, s.mtime}]; r != nil {
		f, err := r.openBlob()
		return d.read(f, err, r.size)
	}
	return "", "changed or moved since, and no snapshot holds what this command left"
}

const binaryFile = "binary"

// read returns the text of a file that was just opened, or why not, and closes it.
func (d *differ) read(f *os.File, err error, n int64) (text, why string) {
	if err != nil {
		return "", err.Error()
	}
	defer f.Close()
	if d.budget -= n; d.budget < 0 {
		return "", "left out of so long a diff"
	}
	data, err := io.ReadAll(io.LimitReader(f, n))
	if err != nil {
		return "", err.Error()
	} else if bytes.IndexByte(data, 0) >= 0 {
		return "", binaryFile
	}
	return string(data), ""
}
