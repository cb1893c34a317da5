package daemon

import (
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"guard/audit/ship"
)

// shipping is how each of the admin's servers stood when last looked at.
type shipping struct {
	mu       sync.Mutex
	statuses map[string]ship.Status
}

// note keeps a status, and logs what is new in it.
func (s *shipping) note(log *zap.Logger, now *ship.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.statuses == nil {
		s.statuses = map[string]ship.Status{}
	}
	before, known := s.statuses[now.Destination]
	s.statuses[now.Destination] = *now
	to := zap.String("destination", now.Destination)
	if now.Failure == "" && before.Failure != "" {
		log.Info("shipping again", to)
	} else if now.Failure != before.Failure {
		log.Warn("cannot ship", to, zap.String("error", now.Failure))
	}
	if known && now.Gaps != before.Gaps {
		log.Warn("a server has gaps", to, zap.Uint64("records", now.Gaps), zap.String("latest", now.LastGap))
	}
}

func (s *shipping) expose(e *exposition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	each := func(name, kind, help string, value func(ship.Status) float64) {
		e.family("ship_"+name, kind, help)
		for _, destination := range slices.Sorted(maps.Keys(s.statuses)) {
			e.sample(label("destination", destination), value(s.statuses[destination]))
		}
	}
	each("lag_seconds", "gauge", "At least the age of the oldest record that a server lacks.", func(s ship.Status) float64 { return s.Lag.Seconds() })
	each("pending_records", "gauge", "Records that a server lacks.", func(s ship.Status) float64 { return float64(s.Pending) })
	each("gaps_total", "counter", "Records for which a server has only a gap.", func(s ship.Status) float64 { return float64(s.Gaps) })
	each("failing", "gauge", "1 if the last try failed.", func(s ship.Status) float64 { return float64(min(len(s.Failure), 1)) })
}
