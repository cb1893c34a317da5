package audit

import (
	"errors"
	"iter"
)

// Source is where a reviewer's questions are answered from. Its iterators go on
// after an error where they can.
type Source interface {
	// Sessions lists sessions, oldest first: all, or the one named as for Find.
	Sessions(name string) iter.Seq2[*Info, error]
	// Latest returns what Last means in a directory, given by its real path.
	Latest(dir string) (Latest, error)
	// Entries returns what a query selects, in order of time.
	Entries(Query) iter.Seq2[*Entry, error]
	// String names the source for a message.
	String() string
}

// Query selects entries.
type Query struct {
	Session string // as for Find; empty for all
	Filter  Filter
	Tail    *int // if set, only so many of the last
	// Follow, if set, is called whenever there is no more for now. It waits, and
	// reports whether to look again.
	Follow func() bool
}

// Dir is the Source in a state directory, or in a copy of its logs.
type Dir string

func (d Dir) String() string { return string(d) }

// Sessions implements Source. A damaged session comes after its error.
func (d Dir) Sessions(name string) iter.Seq2[*Info, error] {
	return func(yield func(*Info, error) bool) {
		logs, err := Select(string(d), name)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, l := range logs {
			info, err := l.Info()
			if err != nil && !yield(nil, err) {
				return
			}
			if _, damaged := errors.AsType[*DamageError](err); (err == nil || damaged) && !yield(&info, nil) {
				return
			}
		}
	}
}

// Entries implements Source.
func (d Dir) Entries(q Query) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		search := Search{StateDir: string(d), Session: q.Session, Filter: q.Filter}
		entries := search.Entries()
		if q.Tail != nil {
			entries = search.Tail(*q.Tail)
		}
		for ; ; entries = search.Entries() {
			for e, err := range entries {
				if !yield(e, err) {
					return
				}
			}
			if q.Follow == nil || search.Finished() || !q.Follow() {
				return
			}
		}
	}
}

// Readable returns the entries, and hands each error to failed.
func Readable(entries iter.Seq2[*Entry, error], failed func(error)) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for e, err := range entries {
			if err != nil {
				failed(err)
			} else if !yield(e) {
				return
			}
		}
	}
}
