package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"
)

// usage is what guard's process holds.
type usage struct {
	descriptors, threads int
	memory               uint64
}

func (u usage) String() string {
	return fmt.Sprintf("%d descriptors, %d threads, %s", u.descriptors, u.threads, humanize.Bytes(u.memory))
}

// usage takes the least of a few looks, since guard tidies up after a command.
// A process that has died holds nothing, and fails the next load.
func (s *session) usage() usage {
	least := s.look()
	for range 10 {
		time.Sleep(30 * time.Millisecond)
		u := s.look()
		least = usage{min(least.descriptors, u.descriptors), min(least.threads, u.threads), min(least.memory, u.memory)}
	}
	return least
}

func (s *session) look() usage {
	process, err := procfs.NewProc(s.guard)
	if err != nil {
		return usage{}
	}
	descriptors, _ := process.FileDescriptorsLen()
	stat, _ := process.Stat()
	status, _ := process.NewStatus()
	return usage{descriptors, stat.NumThreads, status.RssAnon}
}

// settles waits for guard to hold no more than it did when warm. There is slack
// for Go's idle threads and freed memory, and for the removed sockets that guard
// lets go of in batches.
func (s *session) settles(warm usage) error {
	for deadline := time.Now().Add(time.Minute); ; {
		s.last = s.usage()
		if s.last.descriptors <= warm.descriptors+8 && s.last.threads <= warm.threads+16 && s.last.memory <= 2*warm.memory+32e6 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("a leak: from %v to %v", warm, s.last)
		}
	}
}
