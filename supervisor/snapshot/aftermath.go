package snapshot

import (
	"path"

	"golang.org/x/sys/unix"
)

// aftermath is the tree as snapshots say that their commands left it.
type aftermath struct {
	states map[string]state
	names  map[string][]string
}

// newAftermath asks the disk only about what they do not say.
func newAftermath(records []*record, d *disk) *aftermath {
	a := &aftermath{states: map[string]state{"/": {mode: unix.S_IFDIR}}, names: map[string][]string{}}
	latest := map[identity]*record{}
	for _, r := range records {
		if r.exists() && (r.kind == left || r.kind == opened || r.kind == closed) {
			latest[r.id] = r
		}
	}
	replay(records).each("/", func(name string, t *touched) {
		last := t.last
		if last != nil && last.exists() && !last.is(unix.S_IFDIR) {
			last = latest[last.id]
		}
		var s state
		if last == nil || last.until != 0 {
			s, _ = d.stat(name)
		} else {
			s = last.state
		}
		a.add(name, s)
	})
	return a
}

func (a *aftermath) add(name string, s state) {
	if _, known := a.states[name]; s.exists() && !known {
		dir := path.Dir(name)
		if _, known := a.states[dir]; !known {
			a.add(dir, state{mode: unix.S_IFDIR})
		}
		a.states[name], a.names[dir] = s, append(a.names[dir], path.Base(name))
	}
}

func (a *aftermath) stat(name string) (state, error)   { return a.states[name], nil }
func (a *aftermath) list(dir string) ([]string, error) { return a.names[dir], nil }
