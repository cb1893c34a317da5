package audit

import (
	"cmp"
	"iter"
	"runtime"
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

// merge interleaves logs. It takes up each only when time is near its start,
// so only sessions that overlapped, and the next few, are in memory together.
func merge(readers []*reader, yield func(*Entry, error) bool) {
	if len(readers) == 1 {
		readers[0].entries()(yield)
		return
	}
	var next []*source // already reading, on the other cores
	var open []*source // in order of their heads
	defer func() {
		for _, s := range slices.Concat(next, open) {
			s.stop()
		}
	}()
	// advance puts a source among the open ones, unless it is at its end.
	advance := func(s *source) bool {
		for {
			item, ok := s.next()
			switch {
			case !ok:
				return true
			case item.err == nil:
				s.head = item.entry
				i, _ := slices.BinarySearchFunc(open, s.head, func(s *source, e *Entry) int { return byPlace(s.head, e) })
				open = slices.Insert(open, i, s)
				return true
			case !yield(nil, item.err):
				s.stop()
				return false
			}
		}
	}
	ahead := min(2*runtime.GOMAXPROCS(0), 8)
	for more := true; more && len(readers)+len(next)+len(open) > 0; {
		for ; len(readers) > 0 && len(next) < ahead; readers = readers[1:] {
			next = append(next, startSource(readers[0]))
		}
		var s *source
		if len(next) > 0 && (len(open) == 0 || !next[0].from.After(open[0].head.place.time)) {
			s, next = next[0], next[1:]
		} else if s = open[0]; yield(s.head, nil) {
			open = slices.Delete(open, 0, 1)
		} else {
			return
		}
		more = advance(s)
	}
}

// source runs a reader in a goroutine, a batch at a time. That waits while its
// batch is in use, since the entries of a log share their processes.
type source struct {
	from    time.Time
	head    *Entry
	batch   []item
	started bool
	batches chan []item
	more    chan struct{}
}

type item struct {
	entry *Entry
	err   error
}

func startSource(r *reader) *source {
	s := &source{from: r.log.firstTime(), batches: make(chan []item, 1), more: make(chan struct{}, 1)}
	go func() {
		defer close(s.batches)
		var batch []item
		for e, err := range r.entries() {
			if batch = append(batch, item{e, err}); len(batch) < 512 {
				continue
			}
			s.batches <- batch
			if _, ok := <-s.more; !ok {
				return
			}
			batch = batch[:0]
		}
		s.batches <- batch
	}()
	return s
}

func (s *source) next() (first item, ok bool) {
	for len(s.batch) == 0 {
		if s.started {
			s.more <- struct{}{}
		}
		s.started = true
		if s.batch, ok = <-s.batches; !ok {
			return first, false
		}
	}
	first, s.batch = s.batch[0], s.batch[1:]
	return first, true
}

func (s *source) stop() {
	close(s.more)
	for range s.batches { //nolint:revive // it waits for the goroutine
	}
}
