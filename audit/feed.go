package audit

import "iter"

// Cursor is a place in one session, which holds across rotation, compression
// and restarts. The zero Cursor is before the first record, and
// Cursor{Seq: e.Seq} is after the entry e.
type Cursor struct {
	Seq uint64 `json:"seq"`
}

// Feed reads a session from a cursor on, also while it is live. Each call goes
// on where the last left off, and reads nothing twice. Between calls it holds no
// descriptor. Use either Entries or Lines on one Feed.
type Feed struct {
	reader *reader
	cursor Cursor
}

// Feed returns a feed of the records after from.
func (l Log) Feed(from Cursor) *Feed {
	r := newReader(l, func(*Entry) bool { return true })
	r.after, r.also = from.Seq, Exit
	return &Feed{r, from}
}

// Cursor is after the last record that the feed has given or passed over.
func (f *Feed) Cursor() Cursor { return Cursor{max(f.cursor.Seq, f.reader.scan.seq)} }

// Finished reports whether no more can come. A shared session can always go on.
func (f *Feed) Finished() bool { return f.reader.finished }

// Entries returns the new entries, with errors as Log.Entries has them. An exec
// has its Result only if that is known by now, so each exit is an entry too: it
// has the Result, and the last program of the process as its Process.
func (f *Feed) Entries() iter.Seq2[*Entry, error] { return f.reader.entries() }

// Line is a record as it is on disk, without its newline.
type Line struct {
	Seq  uint64
	Text []byte // valid until the next line is read
}

// Lines returns the new lines, for a Mirror.
func (f *Feed) Lines() iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		r := f.reader
		if r.finished || r.scan.seq == 0 && r.hasNothing() {
			return
		}
		for text, err := range r.scan.lines() {
			if (err != nil || r.scan.seq > r.after) && !yield(Line{r.scan.seq, text}, err) {
				return
			}
		}
		r.finished = r.scan.finished
	}
}
