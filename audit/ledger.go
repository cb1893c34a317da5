package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// The ledger lists the sealed sessions and how far each has got, which is how
// a missing session or a cut tail shows. It is a head and then chained lines.
const ledgerFile = "ledger"

type noteKind string

const (
	reached noteKind = "reached" // a session has at least these records
	pruned  noteKind = "pruned"  // retention removed a session
	broken  noteKind = "broken"  // guard found the ledger damaged, and kept what was signed
	lacking noteKind = "lacking" // the session with this id has records that its copy was not given room for
)

// note is a line of the ledger.
type note struct {
	Time    time.Time `json:"timestamp"`
	Kind    noteKind  `json:"event"`
	Log     string    `json:"log"`
	Records uint64    `json:"records"`
	Reached string    `json:"records_hash"`
	Reason  string    `json:"reason"`
	// Synced of the records are known to be on disk. The others are, unless the
	// boot in which they were noted ended in a power cut.
	Synced uint64 `json:"synced"`
	Boot   string `json:"boot_id"`

	line int
}

func (n *note) encode(e *lineEncoder, out []byte) []byte {
	return e.appendLine(out, n.Time, fields(func(o object) {
		o.text("event", string(n.Kind))
		o.text("log", n.Log)
		o.number("records", int(n.Records))
		o.text("records_hash", n.Reached)
		o.text("reason", n.Reason)
		o.number("synced", int(n.Synced))
		o.text("boot_id", n.Boot)
	}))
}

// bootID is empty where it cannot be read.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// writeBack is ample for the kernel to put on disk what nobody has synced.
const writeBack = 10 * time.Minute

// powerCutExplains reports whether a log may have only so many of the records in a
// note, and nobody be to blame: the others were not synced, and their boot, which is
// not this one, was last heard of soon after.
func (l *ledger) powerCutExplains(n note, records uint64) bool {
	return n.Kind == reached && n.Boot != "" && n.Boot != bootID() && records >= n.Synced && l.lastHeard[n.Boot].Sub(n.Time) < writeBack
}

// addNotes appends to the ledger of a log directory.
func addNotes(dir string, key *signingKey, notes ...note) error {
	f, err := openLocked(filepath.Join(dir, ledgerFile), lockPatience)
	if err != nil {
		return err
	}
	defer f.release()
	// Signing again is quicker than verifying, and gives the same bytes.
	t, _, err := readHead(f.File, func(body []byte, proof string) bool { return key.sign(forHead, body) == proof })
	if err == nil {
		err = t.catchUp(f.File, key, forLedger)
	}
	if errors.Is(err, errNoHead) || errors.Is(err, errChanged) {
		l, err := readLedger(f.File, key.public())
		if err != nil {
			return err
		}
		return l.rewrite(key, notes)
	}
	if err != nil {
		return err
	}
	return appendLedger(f.File, key, t, notes)
}

func appendLedger(f *os.File, key *signingKey, t tip, notes []note) error {
	var lines []byte
	encoder := newLineEncoder()
	for i := range notes {
		lines = notes[i].encode(encoder, lines)
	}
	lines = t.seal(nil, lines, key, forLedger)
	if _, err := f.WriteAt(lines, t.size); err != nil {
		return errors.Join(err, f.Truncate(t.size))
	}
	t.size += int64(len(lines))
	head := t.encode()
	return writeHead(f, head, key.sign(forHead, head))
}

// ledger is what the signed part of the file says.
type ledger struct {
	path      string
	sessions  map[string]note      // the last note on each, by its log's name
	gaps      map[string]note      // the last of kind lacking, by session id
	lastHeard map[string]time.Time // the latest note of each boot
	breaks    []note
	lines     int
	damage    *Problem // what is wrong with the file now
}

// readLedger needs no lock: a writer moves the head only after the lines that it names.
func readLedger(f *os.File, key PublicKey) (*ledger, error) {
	l := &ledger{path: f.Name(), sessions: map[string]note{}, gaps: map[string]note{}, lastHeard: map[string]time.Time{}}
	proves := func(body []byte, proof string) bool { return key.signed(forHead, body, proof) }
	head, _, err := readHead(f, proves)
	if errors.Is(err, errNoHead) {
		head, _, err = readHead(f, proves) // a read can meet the write
	}
	if errors.Is(err, errNoHead) {
		l.damage = &Problem{l.path, 1, "the ledger was removed, its head was changed, or another key signed it"}
	} else if err != nil {
		return nil, err
	}

	c := checker{key: key, purpose: forLedger}
	var notes []note // read, and not yet under a signature that has been checked
	var damage *Problem
	lines := scanRange(f, headSize, sizeOf(f))
	for damage == nil && lines.Scan() {
		l.lines++
		n := note{line: l.lines + 1}
		if damage = c.check(l.path, n.line, lines.Bytes()); damage == nil && json.Unmarshal(lines.Bytes(), &n) == nil {
			notes = l.accept(append(notes, n), c.proven.line)
		}
		if damage == nil && c.seq == head.seq && c.hash != head.hash {
			damage = &Problem{l.path, n.line, "the ledger is not the one that its head names"}
		}
	}
	if err := lines.Err(); err != nil {
		return nil, readError(l.path, err)
	}
	if damage = c.first(damage); damage == nil && c.seq < head.seq {
		damage = &Problem{l.path, l.lines + 2, fmt.Sprintf("the ledger's last %s cut off, so sessions may be missing", counted(head.seq-c.seq, "line"))}
	}
	l.accept(notes, c.proven.line)
	if l.damage == nil {
		l.damage = damage
	}
	return l, nil
}

// accept takes in the notes up to a line, and returns the others.
func (l *ledger) accept(notes []note, line int) []note {
	for ; len(notes) > 0 && notes[0].line <= line; notes = notes[1:] {
		n := notes[0]
		if n.Time.After(l.lastHeard[n.Boot]) {
			l.lastHeard[n.Boot] = n.Time
		}
		if n.Kind == broken {
			l.breaks = append(l.breaks, n)
		} else if n.Kind == lacking {
			n.Records = max(n.Records, l.gaps[n.Log].Records)
			l.gaps[n.Log] = n
		} else if old := l.sessions[n.Log]; n.Kind == pruned || n.Kind == reached && n.Records >= old.Records {
			n.Synced = max(n.Synced, old.Synced)
			l.sessions[n.Log] = n
		}
	}
	return notes
}

// problem returns the first damage, be it there now or noted earlier.
func (l *ledger) problem() *Problem {
	if len(l.breaks) == 0 {
		return l.damage
	}
	n := l.breaks[0]
	return &Problem{l.path, n.line, fmt.Sprintf("on %s guard found that %s", n.Time.Format(time.DateOnly), n.Reason)}
}

// rewrite replaces the file with one note for each session, and more. Damage
// is noted, so that a fresh signature does not hide it.
//
// Preconditions: the file is locked.
func (l *ledger) rewrite(key *signingKey, more []note) error {
	notes := l.breaks
	if l.damage != nil {
		notes = append(notes, note{Time: time.Now(), Kind: broken, Reason: l.damage.What})
	}
	for _, name := range slices.Sorted(maps.Keys(l.sessions)) {
		notes = append(notes, l.sessions[name])
	}
	notes = slices.AppendSeq(notes, maps.Values(l.gaps))
	return replaceFile(l.path, func(f *os.File) error {
		return errors.Join(appendLedger(f, key, tip{size: headSize}, append(notes, more...)), f.Sync())
	})
}
