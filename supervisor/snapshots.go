package supervisor

import "guard/supervisor/snapshot"

// openSnapshots returns the store, or nil if snapshots are switched off.
func (s *session) openSnapshots(string) (*snapshot.Store, func()) { return nil, func() {} }
