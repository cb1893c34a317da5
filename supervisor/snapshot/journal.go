package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
)

// A journal is its magic line and then frames, each of them one write:
//
//	length  crc32(length)  crc32(records)  records
//
// The length has a sum of its own, or a flipped bit would pass for a write that was cut short.
const (
	journalMagic = "guard journal 2\n"
	frameHeader  = 12
)

func frame(records ...*record) []byte {
	c := codec{data: make([]byte, frameHeader, 256)}
	for _, r := range records {
		c.record(r)
	}
	binary.LittleEndian.PutUint32(c.data, uint32(len(c.data)-frameHeader))
	binary.LittleEndian.PutUint32(c.data[4:], crc32.ChecksumIEEE(c.data[:4]))
	binary.LittleEndian.PutUint32(c.data[8:], crc32.ChecksumIEEE(c.data[frameHeader:]))
	return c.data
}

var errDamaged = errors.New("its journal is damaged")

// decode leaves out a last frame that was cut short, whose call was never made, and
// returns the size of the rest.
func decode(data []byte) (records []*record, whole int, err error) {
	rest, framed := bytes.CutPrefix(data, []byte(journalMagic))
	if !framed {
		return decodeFormat1(data)
	}
	for len(rest) >= frameHeader {
		word := func(at int) uint32 { return binary.LittleEndian.Uint32(rest[at:]) }
		if word(4) != crc32.ChecksumIEEE(rest[:4]) {
			if slices.Max(rest) != 0 { // a power cut leaves zeros
				err = errDamaged
			}
			break
		}
		end := frameHeader + int(word(0))
		if end > len(rest) {
			break
		}
		c := codec{data: rest[frameHeader:end], reading: true}
		if word(8) != crc32.ChecksumIEEE(c.data) {
			return records, 0, errDamaged
		}
		for len(c.data) > 0 {
			r := &record{}
			if c.record(r); c.broken || !r.valid() {
				return records, 0, errDamaged
			}
			records = append(records, r)
		}
		rest = rest[end:]
	}
	return records, len(data) - len(rest), err
}

// readJournal returns a snapshot's records, each blob's with its checksum.
func (st *Store) readJournal(info *Info) ([]*record, error) {
	dir := st.path(info.ID)
	data, err := os.ReadFile(dir + "/" + journalFile)
	if err != nil {
		return nil, err
	}
	records, whole, err := decode(data)
	if err == nil && int64(whole) < info.Journal {
		err = errors.New("the end of its journal is lost, as after a power cut")
	}
	if err != nil {
		return nil, &DamagedError{info.ID, err}
	}
	blobs := map[int64]*record{}
	for _, r := range records {
		if r.dir = dir; r.kind != summed && r.blob != 0 {
			blobs[r.blob] = r
		} else if kept := blobs[r.blob]; kept != nil {
			kept.sum, kept.flags = r.sum, kept.flags|hasSum
		}
	}
	return slices.DeleteFunc(records, func(r *record) bool { return r.kind == summed }), nil
}

// DamagedError says that a snapshot's journal cannot be trusted.
type DamagedError struct {
	ID  string
	Err error
}

func (e *DamagedError) Error() string {
	return fmt.Sprintf("snapshot %s cannot be restored: %v", e.ID, e.Err)
}

// write adds records to the journal, all or none, also after the snapshot has ended.
// Precondition: the store's mu is held.
func (s *Snapshot) write(records ...*record) (err error) {
	journal := s.journal
	if journal == nil {
		if journal, err = os.OpenFile(s.dir.Path+"/"+journalFile, os.O_WRONLY, 0); err != nil {
			return err
		}
		defer journal.Close()
	}
	data := frame(records...)
	if s.written == 0 {
		data = append([]byte(journalMagic), data...)
	}
	if err := s.store.withReserve(func() error {
		_, err := journal.WriteAt(data, s.written)
		return err
	}); err != nil {
		_ = journal.Truncate(s.written)
		return err
	}
	s.written += int64(len(data))
	return nil
}
