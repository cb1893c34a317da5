package audit

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Search reads the entries of one session or of all, in order of time.
type Search struct {
	StateDir string
	Session  string // as for Find; empty for all
	Filter   Filter

	seen map[string]bool // the names of the logs that have been taken up
	live []*reader
}

// Entries returns the entries that have been written since the last call. It
// goes on after an error, with the next line or else the next log.
func (s *Search) Entries() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		readers, err := s.readers()
		if err != nil {
			yield(nil, err)
			return
		}
		merge(readers, yield)
		s.keepLive(readers)
	}
}

// Tail is Entries, less all but the last n.
func (s *Search) Tail(n int) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		readers, err := s.readers()
		if err != nil {
			yield(nil, err)
			return
		}
		var last []*Entry
		for _, r := range slices.Backward(readers) {
			if len(last) == n && r.skipBefore(oldest(last)) {
				continue
			}
			for e, err := range r.entries() {
				if err != nil {
					if !yield(nil, err) {
						return
					}
				} else if last = append(last, e); len(last)/2 > max(n, 512) {
					last = newest(last, n)
				}
			}
			last = newest(last, n)
		}
		s.keepLive(readers)
		for _, e := range last {
			if !yield(e, nil) {
				return
			}
		}
	}
}

// Finished reports whether a further call of Entries is certain to find nothing.
func (s *Search) Finished() bool { return s.Session != "" && s.seen != nil && len(s.live) == 0 }

// readers returns a reader for each log that may have more, oldest first.
func (s *Search) readers() ([]*reader, error) {
	if s.Session != "" && s.seen != nil {
		return s.live, nil // Last stays the session that it was at first
	}
	logs, err := Select(s.StateDir, s.Session)
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	readers, sieve := s.live, newSieve(&s.Filter)
	for _, l := range logs {
		if s.seen[l.Name()] {
			continue
		}
		s.seen[l.Name()] = true
		f := &s.Filter
		if !f.Until.IsZero() && l.firstTime().After(f.Until) {
			continue
		}
		r := newReader(l, f.Match)
		if r.sieve = sieve; !f.Since.IsZero() {
			r.skipBefore(f.Since)
		}
		if !r.finished {
			readers = append(readers, r)
		}
	}
	return readers, err
}

func (s *Search) keepLive(readers []*reader) {
	s.live = slices.DeleteFunc(readers, func(r *reader) bool { return r.finished })
}

// firstTime is the earliest timestamp that the log can hold.
func (l Log) firstTime() time.Time { return l.Start.Truncate(time.Millisecond) }

// place orders entries by time, and never against the order of their own log,
// even where the clock was set back.
type place struct {
	time  time.Time // the latest so far in its log
	began time.Time // its log's start
	line  int
}

func byPlace(a, b *Entry) int {
	return cmp.Or(a.place.time.Compare(b.place.time), a.place.began.Compare(b.place.began), cmp.Compare(a.place.line, b.place.line))
}

func newest(entries []*Entry, n int) []*Entry {
	slices.SortFunc(entries, byPlace)
	return slices.Delete(entries, 0, max(0, len(entries)-n))
}

func oldest(sorted []*Entry) time.Time {
	if len(sorted) == 0 {
		return time.Now()
	}
	return sorted[0].place.time
}
