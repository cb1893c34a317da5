package ship

import (
	"fmt"
	"slices"
	"time"

	"guard/audit"
)

const (
	// skew is how far behind the reader's a host's clock may be.
	skew = 5 * time.Minute
	// refreshPatience is how long a document that the server has taken may stay out of its searches.
	refreshPatience = time.Minute
)

// span is what a session has gained.
type span struct {
	key      audit.SessionKey
	from, to audit.Extent
}

// extents says how far sessions have been shipped.
type extents map[audit.SessionKey]audit.Extent

// follow goes by the list of sessions. Timestamps would miss a host that ships late.
func (r *reading) follow() {
	given, asked := extents{}, time.Now()
	if _, _, ok := r.advance(r.scope, given); !ok {
		return
	}
	// The documents of the latest may not show yet.
	gained, over, ok := r.advance(r.changedSince(asked), extents{})
	for _, s := range gained {
		given[s.key] = s.to
	}
	ok = ok && r.await(gained) && r.first(func(d *audit.Fetched) bool { return d.Seq <= given[d.Key].Seq })
	for ok && !over && r.Follow() {
		if time.Since(asked) < interval {
			continue
		}
		changed := r.changedSince(asked)
		asked = time.Now()
		gained, over, ok = r.advance(changed, given)
		ok = ok && r.await(gained)
		for some := range slices.Chunk(gained, mostClauses) {
			ok = ok && r.forward(within(some), everything)
		}
	}
}

func (r *reading) changedSince(t time.Time) clause {
	if r.Session != "" {
		return r.scope
	}
	return compares("updated", "gte", t.Add(-skew).UnixMilli())
}

// advance brings known up to date. It also reports whether the query's one session is over.
func (r *reading) advance(which clause, known extents) (gained []span, over, ok bool) {
	s := sessions(which)
	s.fields = []string{"timestamp", "format", "session_key", "seq", "documents", "status", "kind"}
	for page, err := range r.pages(s) {
		if err != nil {
			r.yield(nil, err)
			return nil, false, false
		}
		for _, document := range page {
			d := document.Digest()
			if before := known[d.Key]; d.Seq > before.Seq {
				gained, known[d.Key] = append(gained, span{d.Key, before, d.Extent}), d.Extent
			}
			over = r.Session != "" && d.Status != audit.Running && (d.Kind == "" || d.Kind == audit.Order)
		}
	}
	return gained, over, true
}

func within(spans []span) clause {
	var either []clause
	for _, s := range spans {
		either = append(either, allOf(is("session_key", s.key), encoded(object{"range": object{"seq": object{"gt": s.from.Seq, "lte": s.to.Seq}}})))
	}
	return anyOf(either...)
}

// await waits until searches find all the documents of the spans.
func (r *reading) await(spans []span) bool {
	deadline := time.Now().Add(refreshPatience)
	for some := range slices.Chunk(spans, mostClauses) {
		var want uint64
		for _, s := range some {
			want += s.to.Documents - min(s.from.Documents, s.to.Documents)
		}
		for {
			a, err := r.ask(logIndex, object{"query": within(some), "size": 0, "track_total_hits": true})
			if err != nil {
				r.yield(nil, err)
				return false
			}
			if a.Hits.Total.Value >= want {
				break
			} else if time.Now().After(deadline) {
				if !r.yield(nil, fmt.Errorf("%s lacks %d records that it was sent", r.Fleet, want-a.Hits.Total.Value)) {
					return false
				}
				break
			}
			time.Sleep(interval / 5)
		}
	}
	return true
}
