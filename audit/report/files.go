package report

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"guard/audit"
)

// Diff is what a snapshot knows of the change to one file.
type Diff struct {
	Path string
	// Change says in a word what happened to it, such as created.
	Change string
	// Text is a unified diff. It is empty where there is none to show.
	Text string
	Note string // what the text does not show
}

// file is a path that the session wrote or deleted.
type file struct {
	Path    audit.Text      `json:"path"`
	Inside  bool            `json:"inside,omitempty"` // the workspace
	Change  audit.Text      `json:"change"`           // the last
	Times   int             `json:"times"`
	Last    int64           `json:"last"`
	Program audit.ProgramID `json:"program"` // the last to change it
	// Transient: it was written, and then removed.
	Transient bool `json:"transient,omitempty"`
	// Withheld says why its contents are not shown.
	Withheld string `json:"withheld,omitempty"`
	Diffs    []diff `json:"diffs,omitempty"`
}

type diff struct {
	Snapshot audit.Text `json:"snapshot"`
	Change   audit.Text `json:"change"`
	Text     audit.Text `json:"text,omitempty"`
	Note     audit.Text `json:"note,omitempty"`
}

// files follows the changes to files, and where a secret may have gone.
type files struct {
	changed   map[string]*file
	snapshots map[string]bool // those that the log names
	runLater  map[string]bool
	isSecret  func(path string) bool

	withheld map[string]string // by path, the reason
	writers  map[writer]*written
}

// writer is a command, or a process. A shell opens the file for `cat .env >x`
// while it is still a fork of the agent, which only its pid ties to cat.
type writer struct {
	command audit.ProgramID
	pid     int
}

type written struct {
	paths     []string
	hasSecret bool
}

const (
	holdsSecret = "it holds secrets"
	nearSecret  = "the command that wrote it also read a secret"
)

func newFiles(isSecret func(path string) bool) *files {
	return &files{
		changed: map[string]*file{}, snapshots: map[string]bool{}, runLater: map[string]bool{}, isSecret: isSecret,
		withheld: map[string]string{}, writers: map[writer]*written{},
	}
}

func (f *files) add(o operation) {
	if o.SnapshotID != "" && (o.Event == audit.Write || o.Event == audit.Delete) {
		f.snapshots[o.SnapshotID] = true
	}
	if o.concern == RunsLater {
		f.runLater[o.Path] = true
	}
	if o.concern == Secret || o.Event == audit.Read && o.Decision != audit.Allow {
		f.withheld[o.Path] = holdsSecret
	}
	if o.Refused() {
		return
	}
	f.followSecrets(o)
	if o.Event != audit.Write && o.Event != audit.Delete || !isFile(o.Path) {
		return
	}
	changed := f.file(o.Path)
	changed.Times, changed.Last, changed.Program = changed.Times+1, o.Time.UnixMilli(), programOf(o.Entry)
	changed.Transient = o.Event == audit.Delete && changed.Change == "written"
	if changed.Change = "written"; o.Event == audit.Delete {
		changed.Change = "deleted"
	}
}

func isFile(path string) bool {
	return strings.HasPrefix(path, "/dev/shm/") || filepath.IsAbs(path) && !strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/proc/")
}

func (f *files) file(path string) *file {
	if f.changed[path] == nil {
		f.changed[path] = &file{Path: text(path)}
	}
	return f.changed[path]
}

// followSecrets withholds the other names of a secret, and all that a command
// wrote, before or after, if it read one.
func (f *files) followSecrets(o operation) {
	if o.Event == audit.Write && filepath.IsAbs(o.Target) {
		if reason := cmp.Or(f.reason(o.Path), f.reason(o.Target)); reason != "" {
			f.withheld[o.Path], f.withheld[o.Target] = reason, reason
		}
	}
	secret := o.Event == audit.Read && f.withheld[o.Path] != ""
	if !secret && (o.Event != audit.Write || !isFile(o.Path)) {
		return
	}
	for _, id := range writersOf(o) {
		w := f.writers[id]
		if w == nil {
			w = &written{}
			f.writers[id] = w
		}
		if w.hasSecret = w.hasSecret || secret; !secret {
			w.paths = append(w.paths, o.Path)
		}
		if w.hasSecret {
			for _, path := range w.paths {
				f.withheld[path] = cmp.Or(f.withheld[path], nearSecret)
			}
			w.paths = nil
		}
	}
}

func writersOf(o operation) []writer {
	if o.command == nil {
		return []writer{{pid: o.PID}}
	}
	return []writer{{pid: o.PID}, {command: o.command.ID}}
}

// reason says why a file's contents are withheld, if they are.
func (f *files) reason(path string) string {
	if f.isSecret(path) {
		return holdsSecret
	}
	// A directory that was moved took its secrets with it.
	for dir := filepath.Dir(path); len(dir) > 1; dir = filepath.Dir(dir) {
		if f.withheld[dir] == holdsSecret {
			return holdsSecret
		}
	}
	return f.withheld[path]
}

// addDiffs shares the page's room, so that an install leaves some for the edit after it.
func (f *files) addDiffs(in *Input, failed func(error)) {
	room := allDiffs
	for _, id := range in.Snapshots {
		delete(f.snapshots, id)
		asked := 0
		list, err := in.Diffs(id, func(path string) bool {
			if path = audit.MaskPath(path); f.reason(path) != "" || strings.Contains(path, "/.git/") && !f.runLater[path] {
				return false
			}
			asked++
			return room > 0 && asked <= mostDiffs || f.runLater[path]
		})
		if err != nil {
			failed(fmt.Errorf("snapshot %s: %w", id, err))
		}
		for _, d := range list {
			d.Path = audit.MaskPath(d.Path) // as the log has it
			changed, shown := f.file(d.Path), diff{Snapshot: text(id), Change: text(d.Change), Note: text(audit.MaskText(d.Note))}
			if changed.Withheld = f.reason(d.Path); changed.Withheld == "" && (room > 0 || f.runLater[d.Path]) {
				shown.Text = audit.Text(audit.Shorten(maskDiff(d.Text), longestDiff))
				room -= len(shown.Text)
			}
			changed.Change, changed.Diffs = cmp.Or(changed.Change, shown.Change), append(changed.Diffs, shown)
		}
	}
	if len(f.snapshots) > 0 {
		failed(fmt.Errorf("%d of the session's snapshots were pruned or are not here, so their changes have no diffs", len(f.snapshots)))
	}
}

// maskDiff masks each line without its mark, which would make a word a flag.
func maskDiff(unified string) string {
	var out strings.Builder
	for line := range strings.Lines(unified) {
		body := strings.TrimSuffix(line[1:], "\n")
		if isKeyLine(strings.TrimSpace(body)) {
			body = "***"
		}
		out.WriteString(strings.TrimSuffix(line[:1], "\n") + audit.MaskLine(body) + "\n")
	}
	return out.String()
}

// isKeyLine knows the body of a key by its look, as a hunk may begin inside one.
func isKeyLine(line string) bool {
	const (
		shortest = 20
		upper    = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
		lower    = "abcdefghijklmnopqrstuvwxyz"
		rest     = "0123456789+/="
	)
	return strings.Trim(line, upper+lower+rest) == "" && strings.ContainsAny(line, upper) &&
		(len(line) >= shortest && strings.ContainsAny(line, rest) || len(line) >= 3*shortest || strings.HasSuffix(line, "="))
}

// list puts first the workspace, and in it the files that have something to show.
func (f *files) list(workspace string) (list []*file, more int) {
	for path, changed := range f.changed {
		changed.Inside = workspace != "" && strings.HasPrefix(path, strings.TrimSuffix(workspace, "/")+"/")
	}
	hasText := func(changed *file) bool {
		return slices.ContainsFunc(changed.Diffs, func(d diff) bool { return d.Text != "" })
	}
	list = slices.SortedFunc(maps.Values(f.changed), func(a, b *file) int {
		return cmp.Or(trueFirst(a.Inside, b.Inside), trueFirst(hasText(a), hasText(b)), cmp.Compare(a.Path, b.Path))
	})
	return cut(list, mostFiles)
}
