package snapshot

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"
)

// watched is a file that a command has opened for writing.
//
// Inotify reports each close of such a descriptor, however it came about, but not whose
// it was. One more close than the commands have made opens is another program's. That
// holds however late the events are read, so no thread waits for them.
type watched struct {
	File
	id identity
	// watch is 0 where inotify is not to be had. A lease then tells, a little later.
	watch int
	// opens counts the commands' descriptors that have not been seen to close.
	opens   int
	writers []*writer
	visits
	// pause is the wait before a lease is next tried, at due. With 0 there is no need to.
	pause time.Duration
	due   time.Time
}

// visits follows the opens by others. Inotify does not say which are for writing, and it merges
// like events, so the closes alone could hide one.
type visits struct {
	// visitors counts those that have not ended as reads. visiting: none has since the last began.
	visitors int
	visiting bool
	// suspect: that was so at a close for writing. later counts the visitors who came after that.
	suspect bool
	later   int
}

// watcher holds the watched files.
type watcher struct {
	inotify int
	files   map[identity]*watched
	byWatch map[int]*watched
}

// add takes over a pinned file.
func (w *watcher) add(file File, id identity) *watched {
	if w.files == nil {
		w.files, w.byWatch = map[identity]*watched{}, map[int]*watched{}
		w.inotify, _ = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	}
	f := &watched{File: file, id: id}
	if watch, err := unix.InotifyAddWatch(w.inotify, file.handle(), unix.IN_OPEN|unix.IN_CLOSE); err == nil {
		f.watch, w.byWatch[watch] = watch, f
	}
	w.files[id] = f
	return f
}

func (w *watcher) forget(f *watched) {
	if f.watch != 0 {
		_, _ = unix.InotifyRmWatch(w.inotify, uint32(f.watch))
	}
	f.close()
	delete(w.files, f.id)
	delete(w.byWatch, f.watch)
}

func (w *watcher) close() {
	for _, f := range w.files {
		f.close()
	}
	if w.files != nil {
		go unix.Close(w.inotify) // it waits some milliseconds for the watches to be freed
	}
	*w = watcher{}
}

// read takes in the events that wait.
func (w *watcher) read() {
	var buffer [4096]byte
	var stirred []*watched
	defer func() {
		for _, f := range stirred {
			f.later = 0 // a merged close would leave it too high for good
		}
	}()
	for n := len(buffer); n == len(buffer) && len(w.byWatch) > 0; {
		n, _ = unix.Read(w.inotify, buffer[:])
		// An event of a file's own watch has no name.
		for event := buffer[:max(n, 0)]; len(event) > 0; event = event[unix.SizeofInotifyEvent:] {
			watch, mask := int(int32(binary.NativeEndian.Uint32(event))), binary.NativeEndian.Uint32(event[4:])
			if f := w.byWatch[watch]; f != nil {
				if f.note(mask); f.suspect {
					stirred = append(stirred, f)
				}
			} else if mask&unix.IN_Q_OVERFLOW != 0 {
				for _, f := range w.files {
					f.share(outsider)
					f.poll()
				}
			}
		}
	}
}

func (f *watched) note(event uint32) {
	switch {
	case event&unix.IN_OPEN != 0:
		f.visitors, f.later, f.visiting = f.visitors+1, f.later+1, true
	case event&unix.IN_CLOSE_NOWRITE != 0:
		f.suspect = f.suspect && f.later > 0
		f.visitors, f.later, f.visiting = max(f.visitors-1, 0), max(f.later-1, 0), false
	case event&unix.IN_CLOSE_WRITE == 0:
	case f.opens == 0:
		f.share(outsider)
	default:
		if f.visiting && !f.suspect {
			f.suspect, f.later = true, 0
		}
		if f.opens--; f.opens > 0 {
			f.poll() // two of the commands' own may have been merged too
		}
	}
}

func (f *watched) poll() { f.pause, f.due = busyTick, time.Time{} }

// over reports whether the commands have closed the file. If urgent, it asks the kernel at once.
func (f *watched) over(urgent bool) bool {
	switch {
	case f.opens == 0:
		return true
	case !urgent && (f.pause == 0 || time.Now().Before(f.due)):
		return false
	}
	if f.pause = min(2*f.pause, time.Second); f.pause == time.Second && f.watch != 0 {
		f.pause = 0
	}
	f.due = time.Now().Add(f.pause)
	return f.inUse(unix.F_RDLCK) == no
}

// intruded reports whether another program has a file open for writing that the commands
// have closed, or had.
func (w *watcher) intruded(f *watched) bool {
	if f.visitors == 0 && !f.suspect {
		return false
	}
	fd, err := f.open(unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if f.suspect && inUse(fd, unix.F_WRLCK) == no {
		w.read() // a reader's close is told before it takes effect
		return f.suspect
	}
	return inUse(fd, unix.F_RDLCK) == yes
}
