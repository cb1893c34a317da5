package ship

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"guard/audit"
)

// Fleet is the audit.Source in OpenSearch or Elasticsearch. It is not safe for
// concurrent use.
type Fleet struct {
	web
	name, index string
	joiner      audit.Joiner
}

// OpenFleet chooses the last destination that can be searched. That is the user's
// own if they have one, since the admin's may have credentials only for writing.
func OpenFleet(destinations []Destination) (*Fleet, error) {
	for _, d := range slices.Backward(destinations) {
		if !d.Searchable() {
			continue
		}
		client, err := d.web().Client()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", &d, err)
		}
		f := &Fleet{web: web{client: client}, name: "the fleet at " + client.Host(), index: d.index()}
		f.joiner.Archive = archive{f}
		return f, nil
	}
	return nil, errors.New("no fleet to read; name an opensearch or elasticsearch server under ship: in config.yaml")
}

func (f *Fleet) String() string { return f.name }

func sessions(query clause) search {
	return search{index: sessionIndex, query: query, order: []string{"session_key"}}
}

// Sessions implements audit.Source.
func (f *Fleet) Sessions(name string) iter.Seq2[*audit.Info, error] {
	return func(yield func(*audit.Info, error) bool) {
		scope, err := f.scope(name)
		if err != nil {
			yield(nil, err)
			return
		}
		for page, err := range f.pages(sessions(scope)) {
			if err != nil && !yield(nil, err) {
				return
			}
			for _, document := range page {
				if !yield(&document.Digest().Info, nil) {
					return
				}
			}
		}
	}
}

// Latest implements audit.Source. The same path on another host is another workspace.
func (f *Fleet) Latest(dir string) (audit.Latest, error) {
	host, _ := os.Hostname()
	begunHere := allOf(anyOf(not(has("workspace")), is("workspace", "")), is("cwd", audit.Text(dir)))
	places := []clause{anyOf(is("workspace", audit.Text(dir)), begunHere)}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		places = append(places, is("workspace", audit.Text(filepath.Dir(dir))))
	}
	for _, place := range places {
		if s, err := f.newest(is("hostname", audit.Text(host)), place); err != nil || s.ID != "" {
			return audit.Latest{Session: s, Here: true}, err
		}
	}
	s, err := f.newest()
	if err == nil && s.ID == "" {
		err = f.noSession(audit.Last)
	}
	return audit.Latest{Session: s}, err
}

// newest returns a session with no id if none matches.
func (f *Fleet) newest(clauses ...clause) (audit.Session, error) {
	s := sessions(allOf(append(clauses, not(is("kind", audit.Desk)))...))
	s.backward, s.size = true, 1
	for page, err := range f.pages(s) {
		if err != nil {
			return audit.Session{}, err
		} else if len(page) > 0 {
			return page[0].Digest().Session, nil
		}
	}
	return audit.Session{}, nil
}

func (f *Fleet) noSession(name string) error {
	return fmt.Errorf("no session %q in %s; list them with: guard sessions --fleet", name, f)
}

// scope selects the session that a name means, as audit.Find does, or for no name all.
func (f *Fleet) scope(name string) (clause, error) {
	if name == "" {
		return allOf(), nil
	}
	queries := []clause{is("session_id", name), encoded(object{"prefix": object{"session_id": name}})}
	if name == audit.Last {
		queries = []clause{not(is("kind", audit.Desk))}
	}
	for i, query := range queries {
		s := sessions(query)
		s.backward, s.size = true, 2
		for page, err := range f.pages(s) {
			switch {
			case err != nil:
				return nil, err
			case i > 0 && len(page) > 1:
				return nil, fmt.Errorf("several sessions begin with %q, such as %s and %s; give more of the id", name, page[1].SessionID, page[0].SessionID)
			case len(page) > 0:
				return is("session_key", page[0].Key), nil
			}
		}
	}
	return nil, f.noSession(name)
}

// Entries implements audit.Source.
func (f *Fleet) Entries(q audit.Query) iter.Seq2[*audit.Entry, error] {
	return func(yield func(*audit.Entry, error) bool) {
		scope, err := f.scope(q.Session)
		if err != nil {
			yield(nil, err)
			return
		}
		r := &reading{Fleet: f, Query: &q, scope: scope, yield: yield}
		if q.Follow != nil {
			r.follow()
		} else {
			r.first(everything)
		}
	}
}

func everything(*audit.Fetched) bool { return true }

// reading is one query under way. Its methods report whether to go on.
type reading struct {
	*Fleet
	*audit.Query
	scope clause
	yield func(*audit.Entry, error) bool
}

// first gives what there is at the start, or its tail.
func (r *reading) first(keep func(*audit.Fetched) bool) bool {
	if r.Tail == nil {
		return r.forward(r.scope, keep)
	}
	s := r.search(r.scope)
	s.backward, s.size = true, min(*r.Tail, pageSize-100)+100
	var last []*audit.Entry
	for page, err := range r.entries(s, keep) {
		if err != nil && !r.yield(nil, err) {
			return false
		}
		if last = append(last, page...); len(last) >= *r.Tail {
			break
		}
	}
	for _, e := range slices.Backward(last[:min(len(last), *r.Tail)]) {
		if !r.yield(e, nil) {
			return false
		}
	}
	return true
}

func (r *reading) forward(scope clause, keep func(*audit.Fetched) bool) bool {
	for page, err := range r.entries(r.search(scope), keep) {
		if err != nil && !r.yield(nil, err) {
			return false
		}
		for _, e := range page {
			if !r.yield(e, nil) {
				return false
			}
		}
	}
	return true
}

func (r *reading) search(scope clause) search {
	s := search{index: logIndex, query: allOf(scope, narrowing(&r.Filter)), order: byPlace()}
	if r.Session != "" {
		s.order = []string{"seq", "event"} // whatever its clock did
	}
	return s
}

func (r *reading) entries(s search, keep func(*audit.Fetched) bool) iter.Seq2[[]*audit.Entry, error] {
	return func(yield func([]*audit.Entry, error) bool) {
		for page, err := range r.pages(s) {
			var entries []*audit.Entry
			if err == nil {
				if entries, err = r.joiner.Join(slices.DeleteFunc(page, func(d *audit.Fetched) bool { return !keep(d) }), r.Filter.Match); err != nil {
					yield(nil, err)
					return
				}
			}
			if !yield(entries, err) {
				return
			}
		}
	}
}
