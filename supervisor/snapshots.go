package supervisor

import (
	"guard/audit"
	"guard/supervisor/snapshot"
)

// openSnapshots returns the store, which touches nothing until it is used.
func (s *session) openSnapshots() (*snapshot.Store, func()) {
	settings := s.config.Settings.Snapshots
	keep, _ := settings.Retention()
	store := snapshot.Open(s.config.StateDir, snapshot.Limits{Keep: keep, Quota: int64(settings.Quota)})
	return store, func() {
		pruned, err := store.Close()
		if err != nil {
			s.options.Say(err.Error())
		}
		for _, record := range pruned.Records() {
			_ = s.log.Append(&record, audit.Batched) // closing the log reports a failure
		}
	}
}
