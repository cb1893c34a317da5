package snapshot

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
)

// kind says what a record tells of its path.
type kind uint8

const (
	made      kind = iota + 1 // nothing was there
	changed                   // this file was there, and is changed in place
	held                      // this file was there, and anything may become of it
	removed                   // this file was there, and loses the name
	renamed                   // this file was there, and goes to the other path
	exchanged                 // as renamed, and what is there comes here
	done                      // the call of the records before has been made
	left                      // the command left this, or nothing
	unsettled                 // what it left is not known; a ctime, if set, is the latest that can be its doing
)

// record is an entry of the journal. Those of one call have the same time.
type record struct {
	kind     kind
	time     int64
	path, to string
	state
	// blob numbers the kept content from 1, and cost is the room that it took.
	blob int64
	cost int64
	// sum is the checksum of a blob that was copied, or 0.
	sum uint32
	// moved: the blob is the file itself.
	moved bool
	// names lists a directory that is held.
	names []string
	// former is the inode for which a rollback made the one that it left.
	former identity

	// dir is the snapshot's directory. It is not stored, nor is intact: the blob has that sum.
	dir    string
	intact bool
}

// shelf is how many blobs a directory holds. In a large one on ext4, adding a name
// costs more than all the rest of keeping a deleted file.
const shelf = 64

func blobName(n int64) string {
	if n < shelf {
		return strconv.FormatInt(n, 10)
	}
	return "s" + strconv.FormatInt(n/shelf, 10) + "/" + strconv.FormatInt(n%shelf, 10)
}

func blobPath(dir string, n int64) string { return dir + "/" + blobName(n) }

// codec reads or writes a record, so that its layout is given once.
type codec struct {
	data            []byte
	reading, broken bool
}

func number[T ~uint8 | ~uint32 | ~uint64 | ~int64 | ~int](c *codec, fields ...*T) {
	for _, field := range fields {
		if !c.reading {
			c.data = binary.AppendUvarint(c.data, uint64(*field))
		} else if value, n := binary.Uvarint(c.data); n > 0 {
			*field, c.data = T(value), c.data[n:]
		} else {
			c.broken = true
		}
	}
}

// length returns a count of things that each take a byte or more.
func (c *codec) length(n int) int {
	if number(c, &n); c.reading && (n < 0 || n > len(c.data)) {
		c.broken = true
		return 0
	}
	return n
}

func (c *codec) text(s *string) {
	if n := c.length(len(*s)); c.reading {
		*s, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *s...)
	}
}

func (c *codec) texts(list *[]string) {
	if n := c.length(len(*list)); c.reading && n > 0 {
		*list = make([]string, n)
	}
	for i := range *list {
		c.text(&(*list)[i])
	}
}

func (c *codec) record(r *record) {
	number(c, &r.kind)
	number(c, &r.time)
	c.text(&r.path)
	if number(c, &r.mode); r.mode == 0 {
		return
	}
	number(c, &r.uid, &r.gid, &r.links, &r.sum)
	number(c, &r.id.dev, &r.id.ino, &r.former.dev, &r.former.ino, &r.device)
	var moved uint8
	if r.moved {
		moved = 1
	}
	number(c, &r.id.born, &r.former.born, &r.size, &r.atime, &r.mtime, &r.ctime, &r.blob, &r.cost)
	number(c, &moved)
	r.moved = moved != 0
	c.text(&r.to)
	c.text(&r.target)
	c.texts(&r.attributes)
	c.texts(&r.names)
}

func (r *record) appendTo(data []byte) []byte {
	c := codec{data: data}
	c.record(r)
	return c.data
}

var errDamaged = errors.New("the journal is damaged")

// decode leaves out a last record that was cut short, whose call was never made.
func decode(data []byte) ([]*record, error) {
	var records []*record
	for c := (codec{data: data, reading: true}); len(c.data) > 0; {
		r := &record{}
		if c.record(r); c.broken {
			break
		}
		if !r.valid() {
			return records, errDamaged
		}
		records = append(records, r)
	}
	return records, nil
}

func (r *record) valid() bool {
	clean := func(p string) bool { return path.IsAbs(p) && path.Clean(p) == p }
	switch r.kind {
	case done:
		return true
	case made, left, unsettled:
		return clean(r.path)
	case changed, held, removed:
		return clean(r.path) && r.exists() && len(r.attributes)%2 == 0 && r.size >= 0
	case renamed, exchanged:
		return clean(r.path) && r.exists() && clean(r.to)
	}
	return false
}

func (st *Store) readJournal(id string) ([]*record, error) {
	dir := st.path(id)
	data, err := os.ReadFile(dir + "/" + journalFile)
	if err != nil {
		return nil, err
	}
	records, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	for _, r := range records {
		r.dir = dir
	}
	return records, nil
}
