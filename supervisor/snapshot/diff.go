package snapshot

import (
	"cmp"
	"fmt"
	"os"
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

// DiffOptions says which files and contents a diff gives.
type DiffOptions struct {
	// Paths, if any, are the real paths of the only files and directories to show.
	Paths []audit.Text
	// Names leaves out all contents, and the notes. Folded does so for what a list folds.
	Names, Folded bool
	// Show, if set, must allow a path.
	Show func(path string) bool `json:"-"`
}

// Diff returns the net change of snapshots' commands; for a checkpoint, what has changed since.
func (st *Store) Diff(ids []string, o DiffOptions) ([]FileDiff, error) {
	all, _ := st.List(Filter{})
	infos, _, err := st.choose(all, ids)
	if err != nil {
		return nil, err
	}
	return st.diff(all, infos, o, &classifier{})
}

func (st *Store) diff(all, infos []Info, o DiffOptions, classes *classifier) (diffs []FileDiff, _ error) {
	records, err := st.histories(infos, false)
	if err != nil {
		return nil, err
	}
	var disk disk
	defer disk.close()
	d := differ{st.newTexts(all, infos, &disk), o.Show}
	var w world = &disk
	if !infos[0].Checkpoint {
		w = newAftermath(records, &disk)
	}
	p := newPlan(w, records, st.searchOf(all, infos, nil))
	p.conclude()
	changes, _ := p.changes()
	if o.Paths != nil {
		changes = slices.DeleteFunc(changes, func(c Change) bool { return !within(string(c.Path), o.Paths) && !within(string(c.From), o.Paths) })
	}
	p.classify(changes, classes, o.Paths)
	others := map[string]bool{}
	for _, k := range p.conflicts {
		others[k.path] = others[k.path] || !k.uncertain && !infos[0].Checkpoint
	}
	for _, c := range changes {
		diff, brief := FileDiff{Change: c}, o.Names || o.Folded && c.Folded
		if c.Action == Modified || !brief { // only its content tells whether it was
			diff = d.file(c, brief)
		}
		switch {
		case c.Action == Modified && diff.Notes == nil && diff.Patch == "":
			continue
		case brief:
			diff.Notes, diff.Patch = nil, ""
		case others[string(c.Path)]:
			diff.note("this includes what something else changed between the commands")
		}
		diffs = append(diffs, diff)
	}
	for i := 0; i < len(infos) && o.Paths == nil; i++ {
		diffs = append(diffs, d.outputs(&infos[i], o.Names)...)
	}
	return diffs, p.err
}

type differ struct {
	*texts
	show func(string) bool
}

func (d *differ) outputs(info *Info, brief bool) (diffs []FileDiff) {
	for i, output := range info.Outputs {
		diff, path := FileDiff{Change: Change{Action: Kept, Path: output.Name}}, d.store.outputPath(info.ID, i)
		if !brief {
			f, err := os.Open(path)
			text, why := d.read(f, err, min(output.Size, maxDiffed))
			if diff.Notes, diff.Patch = []audit.Text{output.Line}, audit.Text(text); why != "" || output.Size > maxDiffed {
				diff.note("%s; all %s are in %s", cmp.Or(why, "cut short"), size(output.Size), path)
			}
		}
		diffs = append(diffs, diff)
	}
	return diffs
}

func (f *FileDiff) note(format string, args ...any) {
	f.Notes = append(f.Notes, audit.Text(fmt.Sprintf(format, args...)))
}

func size(n int64) string { return humanize.Bytes(uint64(n)) }

// file describes a change. If brief, it need only say something unless there was none.
func (d *differ) file(c Change, brief bool) FileDiff {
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
	if brief && !c.Dir && !was.like(&now) {
		diff.note("changed")
	} else if (was.is(unix.S_IFREG) || now.is(unix.S_IFREG)) && !untouched {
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
		before, why = d.kept(diff.before.blob)
	}
	if why == "" && now.size > 0 {
		after, why = d.find(string(diff.Path), now)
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
