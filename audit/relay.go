package audit

// What a Feed's sender and a Mirror's keeper need beyond the lines themselves.

import (
	"bytes"
	"os"
	"path/filepath"
)

// NamedLog returns the log that has a Name, without listing the directory.
func NamedLog(stateDir, name string) (l Log, ok bool) {
	l, ok = parseLog(filepath.Join(stateDir, logDir), name+nameSuffix)
	return l, ok && isID(l.ID) && l.Name() == name
}

// LogDir returns the directory of a state directory's logs.
func LogDir(stateDir string) string { return filepath.Join(stateDir, logDir) }

// IDOfFile returns the session that a file in LogDir belongs to.
func IDOfFile(name string) (id string, ok bool) {
	l, ok := parseLog("", name)
	return l.ID, ok
}

// Bookmark is a place in a log's files. One with only a Log is at its start.
type Bookmark struct {
	Log    Log
	Cursor Cursor

	part   int
	offset int64
	shared bool
}

// Bookmark returns where the written log ends. After Close it is the zero one.
func (w *Writer) Bookmark() Bookmark {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.store
	if s == nil {
		return Bookmark{}
	}
	l, _ := parseLog(s.dir, s.name+nameSuffix)
	return Bookmark{l, Cursor{s.seq}, s.part, s.size, s.shared}
}

// Feed is Log.Feed for Lines. If it can, it reads nothing before the bookmark, so
// a process that joins a long session pays only for its own lines.
func (b Bookmark) Feed(from Cursor) *Feed {
	f := b.Log.Feed(from)
	if s := &f.reader.scan; b.part > 0 && from.Seq >= b.Cursor.Seq {
		s.part, s.offset, s.seq, s.shared, s.line = b.part, b.offset, b.Cursor.Seq, b.shared, int(min(b.offset, 1))
	}
	return f
}

// Session reads the copy's session-start.
func (m *Mirror) Session() (Session, error) {
	l, _ := parseLog(m.dir, m.name+nameSuffix)
	first, err := l.firstLine()
	if err != nil {
		return Session{}, err
	}
	return first.session(m.id), nil
}

// FileSize is the size of the file that the copy has got to.
func (m *Mirror) FileSize() int64 { return m.size }

// Skim returns the decision on a line's operation, and its record if Writer.Notify was told of it.
// Most lines are plain allows or exits, which it does not decode.
func Skim(line []byte) (Decision, *Record) {
	// No string can hold these bytes unescaped.
	has := func(text string) bool { return bytes.Contains(line, []byte(text)) }
	if has(`decision":"allow"`) && !has(`grant_id":"`) {
		if has(`vent":"check"`) {
			return "", nil
		}
		return Allow, nil
	}
	var d diskLine
	if has(`vent":"exit"`) || d.decode(line) != nil || d.Event == SessionStart || d.Event == SessionEnd || d.Event == leave {
		return "", nil
	}
	r := d.record()
	if d.definesProgram() {
		r.Program = new(d.program())
	}
	if r.Event == Check {
		return "", &r
	}
	return r.Decision, &r
}

// ForgetMirror removes the head of a copy that has no files, such as one that never got a record.
func ForgetMirror(stateDir, id string) {
	_ = os.Remove((&store{dir: LogDir(stateDir), id: id}).headPath()) // Tidy removes that of a pruned one
}
