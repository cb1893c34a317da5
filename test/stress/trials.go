package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"guard/test/harness"
)

// trial is what one session is put through.
type trial struct {
	name string
	// files is shell code that fills the workspace.
	files string
	// disk is a directory in the home that gets a small file system of its own.
	disk  string
	drive func(*session) error
}

var trials = []trial{
	{name: "forks", drive: thrice("forks")},
	{name: "threads", drive: thrice("threads")},
	{name: "waiters", drive: thrice("waiters")},
	{name: "signals", drive: thrice("signals")},
	{name: "kills", drive: thrice("kills")},
	{name: "longest", drive: thrice("longest")},
	{name: "deep", drive: thrice("deep"), files: `mkdir old; cd old; for i in {1..50}; do n=$(printf %0200d $i); mkdir $n; cd $n; echo $i >file; done`},
	{name: "descriptors", drive: thrice("descriptors")},
	{name: "guard-descriptors", drive: starveGuard},
	{name: "full-workspace", drive: fillDisk, disk: "proj"},
	{name: "full-state", drive: fillDisk, disk: ".local"},
	{name: "soak", drive: soak},
}

// thrice lets the first run warm guard up. The others must leave nothing more behind.
func thrice(load string) func(*session) error {
	return func(s *session) error {
		if err := s.load(load); err != nil {
			return err
		}
		warm := s.usage()
		if err := s.load(load, load); err != nil {
			return err
		}
		return s.settles(warm)
	}
}

// starveGuard lowers guard's own limit step by step, so that each descriptor that
// a call needs is once the one too many.
func starveGuard(s *session) error {
	if err := s.load("calm"); err != nil || s.mode == harness.Bare {
		return err
	}
	warm := s.usage()
	var limit unix.Rlimit
	err := unix.Prlimit(s.guard, unix.RLIMIT_NOFILE, nil, &limit)
	for n := warm.descriptors + 12; n >= 3 && err == nil; n-- {
		err = errors.Join(unix.Prlimit(s.guard, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(n), Max: limit.Max}, nil), s.load("starved"))
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.Prlimit(s.guard, unix.RLIMIT_NOFILE, &limit, nil), s.load("calm"), s.settles(warm))
}

const diskSize = 4 << 20

// fillDisk leaves less and less room, and then frees it again.
func fillDisk(s *session) error {
	if err := s.load("calm"); err != nil {
		return err
	}
	filler, err := os.OpenFile(fmt.Sprintf("/proc/%d/root%s/%s/filler", s.cmd.Process.Pid, s.Dir, s.disk), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer filler.Close()
	warm := s.usage()
	for room := int64(256 << 10); room >= 0; room -= 32 << 10 {
		if _, err := filler.Write(make([]byte, diskSize+1)); !errors.Is(err, unix.ENOSPC) {
			return errors.Join(errors.New("the disk did not fill"), err)
		}
		info, err := filler.Stat()
		if err != nil {
			return err
		}
		if err := errors.Join(filler.Truncate(info.Size()-room), s.load("starved", "starved")); err != nil {
			return err
		}
	}
	return errors.Join(filler.Truncate(0), os.Remove(filler.Name()), s.load("calm"), s.settles(warm))
}

var soakTime time.Duration

// soak works at a pace that leaves the machine usable. The first fifth warms guard up.
func soak(s *session) error {
	var warm usage
	for began, told := time.Now(), time.Now(); time.Since(began) < soakTime; {
		for _, load := range []string{"calm", "signals", "longest", "kills", "descriptors", "forks"} {
			start := time.Now()
			if err := s.load(load); err != nil {
				return err
			}
			time.Sleep(2 * time.Since(start))
		}
		if warm == (usage{}) || time.Since(began) < soakTime/5 {
			warm = s.usage()
		}
		if time.Since(told) > time.Minute {
			told = time.Now()
			fmt.Fprintf(os.Stderr, "  %s: %d rounds, %v\n", time.Since(began).Round(time.Second), s.begun, s.usage())
		}
	}
	return s.settles(warm)
}
