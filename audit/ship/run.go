package ship

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	// interval is how often new records are looked for.
	interval = time.Second
	// longestPause bounds the back-off.
	longestPause = time.Minute
)

// Run ships a state directory's logs to each destination until ctx ends, trying
// again after any failure. After each look, about once a second, it calls report,
// from a goroutine for each destination. Any number of processes may run it at once.
func Run(ctx context.Context, stateDir string, destinations []Destination, report func(Status)) {
	follow(ctx, ctx, shippers(stateDir, destinations), report)
}

// Drain ships what there is now, and gives up on a destination at its first failure.
func Drain(ctx context.Context, stateDir string, destinations []Destination) []Status {
	all := shippers(stateDir, destinations)
	statuses := make([]Status, len(all))
	var group sync.WaitGroup
	for i, s := range all {
		group.Go(func() {
			defer s.disconnect()
			for more := true; more; {
				statuses[i], more = s.turn(ctx)
			}
		})
	}
	group.Wait()
	return statuses
}

// Targets returns the destinations that are shipped to, each once.
func Targets(destinations []Destination) (targets []Destination) {
	for _, d := range destinations {
		if !d.ReadOnly && !slices.ContainsFunc(targets, func(other Destination) bool { return other.String() == d.String() }) {
			targets = append(targets, d)
		}
	}
	return targets
}

func shippers(stateDir string, destinations []Destination) (all []*shipper) {
	for _, d := range Targets(destinations) {
		all = append(all, newShipper(stateDir, &d))
	}
	return all
}

// follow lets the turn that is under way finish when until ends, but not when ctx does.
func follow(ctx, until context.Context, all []*shipper, report func(Status)) {
	var group sync.WaitGroup
	for _, s := range all {
		group.Go(func() { s.follow(ctx, until, report) })
	}
	group.Wait()
}

func (s *shipper) follow(ctx, until context.Context, report func(Status)) {
	defer s.disconnect()
	for backOff := interval; until.Err() == nil; {
		status, more := s.turn(ctx)
		if ctx.Err() != nil {
			return
		}
		report(status)
		pause := interval
		if s.sink == nil && status.Failure != "" && !more {
			// At random, or a fleet would come back at a server all at once.
			pause, backOff = backOff/2+rand.N(backOff/2), min(2*backOff, longestPause)
		} else if backOff = interval; more {
			continue
		}
		select {
		case <-time.After(pause):
		case <-s.hurry:
		case <-until.Done():
		}
	}
}

// sleep reports whether ctx outlasted it.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
