package audit

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"
	"time"
)

// Touch is what one program did to one thing, once or repeatedly.
type Touch struct {
	*Entry // the first time
	Times  int
	Last   time.Time

	order int // among the entries
}

// Story is the answer to guard why.
type Story struct {
	Touches []*Touch // in order of time
	Earlier int      // operations that were left out
}

// Why tells who did what the queries select, and what became of the requests,
// grants and snapshots in it. With a limit above 0 it keeps only the last so many
// touches, and as many allowed reads, which would otherwise crowd out the rest.
func Why(source Source, queries []Query, limit int, failed func(error)) Story {
	var story Story
	for _, q := range queries {
		story.add(Readable(source.Entries(q), failed), &q.Filter, limit)
		if dirs := above(q.Filter.Paths); dirs != nil {
			// Of a rename's three records the delete is the rarest kind, so the quickest to find.
			q.Filter.Events, q.Filter.Paths = []Event{Delete}, dirs
			story.add(renames(Readable(source.Entries(q), failed)), &Filter{Paths: []string{"/**"}}, limit)
		}
	}
	if ids := story.ids(); len(ids) > 0 {
		type record struct {
			Record
			time time.Time
		}
		told := map[record]bool{}
		for _, t := range story.Touches {
			told[record{t.Record, t.Time}] = true
		}
		for e := range Readable(source.Entries(Sequel(ids)), failed) {
			if !told[record{e.Record, e.Time}] {
				story.Touches = append(story.Touches, &Touch{Entry: e, Times: 1, Last: e.Time})
			}
		}
	}
	// A question is answered before the operation that waited for it is recorded.
	slices.SortStableFunc(story.Touches, func(a, b *Touch) int { return cmp.Or(a.Time.Compare(b.Time), a.order-b.order) })
	return story
}

// above returns the directories above the globs that start at the root.
func above(globs []string) (dirs []string) {
	for _, glob := range globs {
		for dir := path.Dir(strings.TrimSuffix(glob, "/**")); path.IsAbs(dir) && dir != "/"; dir = path.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func renames(entries iter.Seq[*Entry]) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for e := range entries {
			if e.Target != "" && !yield(e) {
				return
			}
		}
	}
}

// deed is the same for the entries of one Touch.
type deed struct {
	session string
	program ProgramID
	record  Record
}

func deedOf(e *Entry) deed {
	d := deed{session: e.Session.ID, record: repeatOf(nil, e).record}
	if d.record.Path = e.Path; e.Process != nil {
		d.program = e.Process.ID
	}
	return d
}

func (s *Story) add(entries iter.Seq[*Entry], asked *Filter, limit int) {
	var reads, others []*Touch
	known, order := map[deed]*Touch{}, 0
	for e := range entries {
		if e.Retold() {
			continue
		}
		// A rename is a read, a delete and a write, and its write tells all.
		if e.Decision == Allow && e.Target != "" && (e.Event == Read || e.Event == Delete && !slices.ContainsFunc(asked.Paths, e.isAt)) {
			continue
		}
		list := &others
		if e.Event == Read && e.Decision == Allow {
			list = &reads
		}
		key := deedOf(e)
		t := known[key]
		if order++; t == nil {
			t = &Touch{Entry: e, order: order}
			known[key], *list = t, append(*list, t)
		}
		t.Times, t.Last = t.Times+1, e.Time
		if oldest := (*list)[0]; limit > 0 && len(*list) > limit {
			delete(known, deedOf(oldest.Entry))
			s.Earlier, *list = s.Earlier+oldest.Times, (*list)[1:]
		}
	}
	s.Touches = slices.Concat(s.Touches, others, reads)
}

// ids returns the requests, grants and snapshots that the story names.
func (s *Story) ids() (ids []string) {
	for _, t := range s.Touches {
		ids = append(ids, t.RequestID, t.GrantID, t.SnapshotID)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// Sequel returns the query for what became of requests, grants and snapshots.
func Sequel(ids []string) Query {
	return Query{Filter: Filter{Events: []Event{Approve, Refuse, Revoke, ExecAbort, Rollback, Prune}, Mentions: slices.Sorted(slices.Values(ids))}}
}
