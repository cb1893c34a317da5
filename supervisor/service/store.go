package service

import (
	"slices"

	"guard/supervisor/approval"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
)

// openStore returns the user's requests and grants.
func openStore(stateDir string, settings *config.Settings) approval.Store {
	own := approval.OpenDir(stateDir)
	if !link.Host.InUse(settings.Daemon) {
		return own
	}
	return &hostStore{&link.Store{Socket: link.Host}, own, settings.Daemon.Require}
}

// hostStore is the daemon's store, and what the user's own holds from before the
// host had a daemon: standing grants, and the requests of sessions that still run.
// Nothing in it counts while the daemon does not answer.
type hostStore struct {
	*link.Store
	own approval.Store
	// required has the user's grants handed over, so that admins see all that count.
	required bool
}

func (s *hostStore) Requests() ([]approval.Request, error) {
	all, err := s.Store.Requests()
	if err != nil {
		return nil, err
	}
	own, err := s.own.Requests()
	return append(own, all...), err
}

func (s *hostStore) Grants() ([]approval.Grant, error) { return s.grants(approval.Store.Grants) }

func (s *hostStore) Answering(r *approval.Request) ([]approval.Grant, error) {
	return s.grants(func(store approval.Store) ([]approval.Grant, error) { return store.Answering(r) })
}

func (s *hostStore) grants(list func(approval.Store) ([]approval.Grant, error)) (own []approval.Grant, err error) {
	if s.required {
		err = s.handOver()
	} else {
		own, err = list(s.own)
	}
	if err != nil {
		return nil, err
	}
	all, err := list(s.Store)
	if err != nil {
		return nil, err
	}
	return append(own, all...), nil
}

func (s *hostStore) handOver() error {
	grants, err := s.own.Grants()
	if err != nil {
		return err
	}
	for _, g := range grants {
		if err := s.Adopt(g); err != nil {
			return err
		}
		if err := s.own.Revoke(g.ID); err != nil {
			return err
		}
	}
	return nil
}

// ofRequest and ofGrant return the store that has an id.
func (s *hostStore) ofRequest(id string) approval.Store {
	if own, _ := s.own.Requests(); slices.ContainsFunc(own, func(r approval.Request) bool { return r.ID == id }) {
		return s.own
	}
	return s.Store
}

func (s *hostStore) ofGrant(id string) approval.Store {
	if own, _ := s.own.Grants(); slices.ContainsFunc(own, func(g approval.Grant) bool { return g.ID == id }) {
		return s.own
	}
	return s.Store
}

func (s *hostStore) Deny(id, by string) error    { return s.ofRequest(id).Deny(id, by) }
func (s *hostStore) Use(id string) (bool, error) { return s.ofGrant(id).Use(id) }
func (s *hostStore) Revoke(id string) error      { return s.ofGrant(id).Revoke(id) }

func (s *hostStore) Add(g approval.Grant) (approval.Grant, error) {
	return s.ofRequest(g.Request).Add(g)
}
