package audit

import (
	"runtime"
	"slices"
	"time"
)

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
