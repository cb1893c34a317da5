package gate

import (
	"maps"
	"sync"

	"golang.org/x/sys/unix"

	"guard/supervisor/resolve"
)

// pins is a set of files that the tree has made. It holds each by O_PATH, since
// an inode's number is reused for someone else's file once it is gone.
type pins struct {
	mu    sync.Mutex
	held  map[resolve.ID]int
	sweep int // the size at which to let go of those that are gone
}

// add takes over pin.
func (p *pins) add(pin int) {
	stat, _ := resolve.StatAt(pin, "")
	p.mu.Lock()
	defer p.mu.Unlock()
	if earlier, ok := p.held[stat.ID]; ok {
		unix.Close(earlier)
	}
	if p.held == nil {
		p.held = map[resolve.ID]int{}
	}
	if p.held[stat.ID] = pin; len(p.held) > p.sweep {
		maps.DeleteFunc(p.held, func(_ resolve.ID, pin int) bool { return !linked(pin) && unix.Close(pin) == nil })
		p.sweep = 2*len(p.held) + 8
	}
}

func (p *pins) has(f *resolve.File) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	pin, ok := p.held[f.ID]
	return ok && linked(pin)
}

func linked(pin int) bool {
	stat, err := resolve.StatAt(pin, "")
	return err == nil && stat.Links > 0
}

// generations is a set of bounded size, which forgets the members that have gone
// unused for longest.
type generations struct {
	mu       sync.Mutex
	now, old map[uint64]struct{}
}

const generationSize = 1 << 16

func (s *generations) add(member uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.now == nil || len(s.now) >= generationSize {
		s.now, s.old = map[uint64]struct{}{}, s.now
	}
	s.now[member] = struct{}{}
}

func (s *generations) has(member uint64) bool {
	s.mu.Lock()
	_, recent := s.now[member]
	_, earlier := s.old[member]
	s.mu.Unlock()
	if earlier && !recent {
		s.add(member)
	}
	return recent || earlier
}

func (s *generations) remove(member uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.now, member)
	delete(s.old, member)
}
