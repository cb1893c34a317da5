package snapshot

import (
	"errors"

	"guard/audit"
)

// Vacated reports whether the command has taken from a path what was there before it.
func (s *Snapshot) Vacated(path string) bool {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	t := s.touched.find(path, false)
	return t != nil && t.was != 0 && t.now == 0
}

// Reinstate puts back the file that the command has deleted at a path, as a change of its own.
// Precondition: the command can change no name meanwhile.
func (s *Snapshot) Reinstate(path string) error {
	s.store.mu.Lock()
	info := s.info
	s.store.mu.Unlock()
	records, err := s.store.history(&info, false)
	if err != nil {
		return err
	}
	var d disk
	defer d.close()
	p := newPlan(&d, records, s.store.searchOf(nil, []Info{info}, nil))
	if err := p.limit([]audit.Text{audit.Text(path)}); err != nil {
		return err
	}
	p.conclude()
	// A file that was renamed is not missing, and no program replaces a directory so.
	if changes, _ := p.changes(); len(changes) != 1 || changes[0].Action != Deleted || changes[0].Dir || p.err != nil || len(p.conflicts) > 0 {
		return errors.Join(p.err, errors.New("more than that file has changed"))
	}
	r := restorer{snapshot: s, pins: map[*object]int{}, advance: func(int) {}}
	return r.restore(p.root.want)
}
