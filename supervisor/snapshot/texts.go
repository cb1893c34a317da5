package snapshot

import (
	"bytes"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// texts finds the contents that files had, for a diff or a merge.
type texts struct {
	store  *Store
	disk   *disk
	budget int64
	// later holds the snapshots that have yet to be searched for what the commands left,
	// if they ended since those began, and versions the blobs of those that have been.
	since    time.Time
	later    []Info
	versions map[version]*record
}

// version tells a file's contents apart.
type version struct {
	id          identity
	size, mtime int64
}

func (st *Store) newTexts(all, infos []Info, d *disk) *texts {
	return &texts{store: st, disk: d, budget: maxRead, later: all, since: infos[0].Start, versions: map[version]*record{}}
}

func (t *texts) kept(r *record) (text, why string) {
	f, err := r.openBlob()
	return t.read(f, err, r.size)
}

// find returns what a command left: from the disk, or from the snapshot that changed it next.
func (t *texts) find(name string, s *state) (text, why string) {
	if s.size == 0 {
		return "", ""
	}
	if f, err := t.disk.cursor.at(name); err == nil {
		if now, _ := f.stat(); now.is(unix.S_IFREG) && now.size == s.size && now.mtime == s.mtime {
			if fd, err := f.open(unix.O_RDONLY); err == nil {
				return t.read(os.NewFile(uintptr(fd), name), nil, s.size)
			}
			return "", "it cannot be read"
		}
	}
	v := version{s.id, s.size, s.mtime}
	for ; t.versions[v] == nil && len(t.later) > 0; t.later = t.later[1:] {
		if next := &t.later[0]; next.Status != Running && next.End.Before(t.since) {
			continue
		}
		records, _ := t.store.readJournal(&t.later[0])
		for _, r := range records {
			if r.blob != 0 {
				t.versions[version{r.id, r.size, r.mtime}] = r
			}
		}
	}
	if r := t.versions[v]; r != nil {
		return t.kept(r)
	}
	return "", "changed or moved since, and no snapshot holds what this command left"
}

const binaryFile = "binary"

// read returns the text of a file that was just opened, or why not, and closes it.
func (t *texts) read(f *os.File, err error, n int64) (text, why string) {
	if err != nil {
		return "", err.Error()
	}
	defer f.Close()
	if t.budget -= n; t.budget < 0 {
		return "", "left out of so long a diff"
	}
	data, err := io.ReadAll(io.LimitReader(f, n))
	if err != nil {
		return "", err.Error()
	} else if bytes.IndexByte(data, 0) >= 0 {
		return "", binaryFile
	}
	return string(data), ""
}
