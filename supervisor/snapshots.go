package supervisor

import (
	"guard/audit"
	"guard/supervisor/snapshot"
)

// openSnapshots opens the store, which touches nothing until it is used unless the disk is short.
// It comes before the log, which needs the room.
func (s *session) openSnapshots() (early []snapshot.Pruned) {
	settings := s.config.Settings.Snapshots
	limits := snapshot.Limits{Quota: int64(settings.Quota)}
	limits.Keep, limits.MaxAge = settings.Retention()
	s.snapshots = snapshot.Open(s.config.StateDir, limits)
	s.snapshots.OnPrune = func(p snapshot.Pruned) { early = append(early, p) }
	s.snapshots.MakeRoom()
	s.snapshots.OnPrune = s.pruned
	return early
}

func (s *session) pruned(p snapshot.Pruned) {
	for _, record := range p.Records() {
		_ = s.log.Append(&record, audit.Batched) // closing the log reports a failure
	}
	switch notice := p.Notice(); {
	case notice == "":
	case s.gate == nil:
		s.options.Say(notice)
	default:
		s.gate.Tell(notice)
	}
}
