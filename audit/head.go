package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A head is one line that says where a chained file ends. It is written over in
// place, so whoever cuts the file finds no older head to go with it.
const (
	headSize   = 512 // a sector, which a disk writes whole
	tipLayout  = `{"format":%d,"size":%d,"seq":%d,"hash":%q,"last_sig":%q`
	proofField = `,"proof":"`
)

var (
	errNoHead  = errors.New("its head is missing or was changed")
	errChanged = errors.New("it does not end where its head says")
)

// tip is the end of a chained file.
type tip struct {
	size int64
	chain
}

func (t *tip) encode() []byte {
	return fmt.Appendf(nil, tipLayout, format, t.size, t.seq, t.hash, t.sig)
}

func writeHead(f *os.File, body []byte, proof string) error {
	_, err := f.WriteAt(fmt.Appendf(nil, "%-*s\n", headSize-1, string(body)+proofField+proof+sealEnd), 0)
	return err
}

// readHead returns the tip in a head, and the fields after it.
func readHead(f *os.File, proves func(body []byte, proof string) bool) (t tip, rest io.Reader, err error) {
	line := make([]byte, headSize)
	if _, err := f.ReadAt(line, 0); errors.Is(err, io.EOF) {
		return t, nil, errNoHead
	} else if err != nil {
		return t, nil, err
	}
	if err := checkFormat(f.Name(), line); err != nil {
		return t, nil, err
	}
	body, proof, _ := bytes.Cut(line, []byte(proofField))
	proof, _, _ = bytes.Cut(proof, []byte(sealEnd))
	var version int
	var hash string
	rest = bytes.NewReader(body)
	if _, err := fmt.Fscanf(rest, tipLayout, &version, &t.size, &t.seq, &hash, &t.sig); err != nil || !proves(body, string(proof)) {
		return tip{}, nil, errNoHead
	}
	t.hash = parseDigest(hash)
	return t, rest, nil
}

// catchUp takes in the writes of a process that died before it could move the
// head, and removes what is left of a write that it did not finish. Only a
// signed line counts, or the next signature would vouch for a forged one.
func (t *tip) catchUp(f *os.File, key *signingKey, p purpose) error {
	size := sizeOf(f)
	if size == t.size {
		return nil
	}
	if last := []byte{0}; t.size > 0 {
		if _, _ = f.ReadAt(last, t.size-1); last[0] != '\n' {
			return errChanged
		}
	}
	next := *t
	lines := scanRange(f, t.size, size)
	for lines.Scan() {
		body, _, sig := splitSeal(lines.Bytes())
		next.size += int64(len(lines.Bytes())) + 1
		next.take(body)
		if next.sig = string(sig); key == nil || sig != nil && key.public().signed(p, next.hash[:], next.sig) {
			*t = next
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return f.Truncate(t.size)
}

// lockPatience bounds the wait for a guard that was stopped while it held a lock.
const lockPatience = 10 * time.Second

// ErrBusy says that another process holds a lock.
var ErrBusy = errors.New("another guard has it locked")

// lockedFile is a file that one process at a time may change.
type lockedFile struct{ *os.File }

// openLocked opens a file, which it makes if need be, and locks it.
func openLocked(path string, patience time.Duration) (lockedFile, error) {
	deadline := time.Now().Add(patience)
	for {
		f, err := openPrivate(path, 0)
		if err != nil {
			return lockedFile{}, err
		}
		for pause := 50 * time.Microsecond; ; pause = min(2*pause, 2*time.Millisecond) {
			if err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != unix.EWOULDBLOCK {
				break
			}
			if err = ErrBusy; !time.Now().Before(deadline) {
				break
			}
			time.Sleep(pause)
		}
		var stat unix.Stat_t
		if err == nil {
			err = unix.Fstat(int(f.Fd()), &stat)
		}
		if err == nil && stat.Nlink > 0 {
			return lockedFile{f}, nil
		}
		if _ = f.Close(); err != nil {
			return lockedFile{}, fmt.Errorf("lock %s: %w", path, err)
		}
		// The lock's last holder replaced or removed the file.
	}
}

// release unlocks first, as a child that has forked shares the descriptor.
func (f lockedFile) release() {
	_ = unix.Flock(int(f.Fd()), unix.LOCK_UN)
	_ = f.Close()
}
