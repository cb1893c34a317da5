package ship

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"guard/audit"
	"guard/audit/wire"
)

const pageSize = 2000

// search is one question to an index.
type search struct {
	index string // logIndex or sessionIndex
	query clause
	// order must tell any two documents apart, for search_after to miss none.
	order    []string
	backward bool
	size     int      // of a page; pageSize if zero
	fields   []string // all if empty
}

type answer struct {
	TimedOut bool                  `json:"timed_out"`
	Shards   *struct{ Failed int } `json:"_shards"`
	Hits     struct {
		Total struct{ Value uint64 }
		Hits  []struct {
			Source json.RawMessage `json:"_source"`
			Sort   json.RawMessage
		}
	}
}

func (f *Fleet) ask(index string, body object) (*answer, error) {
	request := wire.Request{Method: http.MethodPost, Path: f.index + index + "*/_search", Body: encoded(body), Query: url.Values{
		"allow_partial_search_results": {"false"},
		"filter_path":                  {"timed_out,_shards.failed,hits.total.value,hits.hits._source,hits.hits.sort"},
	}}
	data, err := f.do(context.Background(), request, "application/json")
	var a answer
	switch {
	case err != nil:
	case json.Unmarshal(data, &a) != nil || a.Shards == nil:
		err = errors.New("the answer is not that of the search API; check the URL")
	case a.TimedOut || a.Shards.Failed > 0:
		err = errors.New("the server gave only part of the answer; try again")
	default:
		return &a, nil
	}
	return nil, fmt.Errorf("search %s: %w", f, err)
}

// pages goes on after a document that cannot be read, and ends with any other error.
func (f *Fleet) pages(s search) iter.Seq2[[]*audit.Fetched, error] {
	return func(yield func([]*audit.Fetched, error) bool) {
		size, direction := cmp.Or(s.size, pageSize), "asc"
		if s.backward {
			direction = "desc"
		}
		var order []object
		for _, field := range s.order {
			order = append(order, object{field: direction})
		}
		body := object{"query": s.query, "sort": order, "size": size, "track_total_hits": false}
		if len(s.fields) > 0 {
			body["_source"] = s.fields
		}
		for {
			a, err := f.ask(s.index, body)
			if err != nil {
				yield(nil, err)
				return
			}
			var page []*audit.Fetched
			for _, hit := range a.Hits.Hits {
				if document, err := audit.ParseDocument(hit.Source); err == nil {
					page = append(page, document)
				} else if !yield(nil, fmt.Errorf("read %s: %w", f, err)) {
					return
				}
				body["search_after"] = hit.Sort
			}
			if !yield(page, nil) || len(a.Hits.Hits) < size {
				return
			}
		}
	}
}

func (f *Fleet) all(s search) (documents []*audit.Fetched, _ error) {
	for page, err := range f.pages(s) {
		if err != nil {
			return nil, err
		}
		documents = append(documents, page...)
	}
	return documents, nil
}

// A gap has the number of the record that it stands in for, so event breaks ties.
func byPlace() []string { return []string{"order_ms", "session_key", "seq", "event"} }

// archive looks up what documents refer to.
type archive struct{ *Fleet }

func (a archive) Starts(keys []audit.SessionKey) ([]*audit.Fetched, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	return a.all(search{index: logIndex, query: allOf(is("event", audit.SessionStart), is("session_key", keys...)), order: byPlace()})
}

func (a archive) Execs(keys []audit.ProgramKey) ([]*audit.Fetched, error) {
	return a.naming(audit.Exec, "program", keys)
}

func (a archive) Exits(keys []audit.ProgramKey) ([]*audit.Fetched, error) {
	return a.naming(audit.Exit, "ended.program", keys)
}

func (a archive) naming(event audit.Event, field string, keys []audit.ProgramKey) (documents []*audit.Fetched, _ error) {
	programs := map[audit.SessionKey][]audit.ProgramID{}
	for _, key := range keys {
		programs[key.Session] = append(programs[key.Session], key.ID)
	}
	for sessions := range slices.Chunk(slices.Collect(maps.Keys(programs)), mostClauses) {
		var either []clause
		for _, session := range sessions {
			either = append(either, allOf(is("session_key", session), is(field, programs[session]...)))
		}
		found, err := a.all(search{index: logIndex, query: allOf(is("event", event), anyOf(either...)), order: byPlace()})
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}
