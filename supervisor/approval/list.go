package approval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxListSize keeps a user from filling the daemon's disk and memory.
const maxListSize = 8 << 20

// entry is a line of a list.
type entry interface {
	Request | Grant
	header() (format, ops int)
}

func (r Request) header() (int, int) { return r.Format, len(r.Ops) }
func (g Grant) header() (int, int)   { return g.Format, len(g.Ops) }

// change edits a list under a lock that all processes take. NFS shares a lock between
// hosts only if it is on a regular file that is open for writing.
func change[T entry](dir string, l *list[T], live func() ([]T, error), edit func([]T) ([]T, error)) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	_ = os.Chmod(dir, 0o700) // during a session the umask is the tree's
	lock, err := os.OpenFile(dir+"/lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = lock.Chmod(0o600)
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	items, err := live()
	if err == nil {
		items, err = edit(items)
	}
	if err != nil {
		return err
	}
	if err := l.write(items); err != nil {
		return err
	}
	return lock.Sync() // a use or a revocation must outlast a power cut
}

// list is a file of JSON Lines that is replaced whole.
type list[T entry] struct {
	path string

	mu sync.Mutex
	// items is what data held, since every call that asks reads it.
	data  []byte
	items []T
	// settled tells the file that held data from any other, or is empty.
	settled version
}

type version struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

// sameTime is how long a file's successor may get the same inode and time.
const sameTime = time.Second

// read returns a list that the caller must not change.
func (l *list[T]) read() ([]T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var stat unix.Stat_t
	began := time.Now()
	err := unix.Stat(l.path, &stat)
	now := version{stat.Ino, stat.Size, stat.Ctim}
	if err == nil && now == l.settled {
		return l.items, nil
	}
	data, err := os.ReadFile(l.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if !bytes.Equal(data, l.data) {
		items, err := l.decode(data)
		if err != nil {
			return nil, err
		}
		l.data, l.items = data, items
	}
	if l.settled = (version{}); began.Sub(time.Unix(stat.Ctim.Unix())) > sameTime {
		l.settled = now
	}
	return l.items, nil
}

func (l *list[T]) decode(data []byte) ([]T, error) {
	items, number := make([]T, 0, bytes.Count(data, []byte("}\n"))), 0
	for line := range bytes.Lines(data) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var item T
		err := json.Unmarshal(line, &item)
		if stored, ops := item.header(); stored > format {
			return nil, fmt.Errorf("%s:%d: it has format %d and this guard reads up to %d; upgrade guard", l.path, number, stored, format)
		} else if err != nil || ops == 0 {
			return nil, fmt.Errorf("%s:%d: the line is damaged; remove it", l.path, number)
		}
		items = append(items, item)
	}
	return items, nil
}

func (l *list[T]) write(items []T) error {
	var data bytes.Buffer
	for _, item := range items {
		if err := json.NewEncoder(&data).Encode(item); err != nil {
			return err
		}
	}
	l.mu.Lock()
	grows := len(items) > len(l.items)
	l.mu.Unlock()
	if data.Len() > maxListSize && grows || data.Len() > 2*maxListSize {
		return fmt.Errorf("%s would pass %d MiB; answer some requests or revoke some grants", l.path, maxListSize>>20)
	}
	_ = os.Remove(l.path + ".new")
	next, err := os.OpenFile(l.path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = next.Write(data.Bytes())
	if err = errors.Join(err, next.Chmod(0o600), next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), l.path)
}
