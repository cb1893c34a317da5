package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A session that several processes write has a head, in a file named for its
// id. So joining costs the same however long it is and however many others exist.
const (
	sharedDir      = "shared"
	progressLayout = `,"log":%q,"part":%d,"opened":%d,"joins":%d,"totals":[%d,%d,%d,%d],"owner":%q`
)

func (s *store) headPath() string { return filepath.Join(s.dir, sharedDir, s.id) }

// enter locks the session and reads how far it has got. A session with no head,
// or with one that this key did not write, has got nowhere: to go on from a
// forged head would put a good signature on a cut log.
func (s *store) enter(patience time.Duration) (err error) {
	if s.head, err = openLocked(s.headPath(), patience); err != nil {
		return err
	}
	t, rest, err := readHead(s.head.File, func(body []byte, proof string) bool { return s.key.mac(body) == proof })
	if s.progress = (progress{tip: t}); err == nil {
		n := &s.totals
		_, err = fmt.Fscanf(rest, progressLayout, &s.name, &s.part, &s.opened, &s.joins, &n.Commands, &n.Programs, &n.FilesChanged, &n.Refusals, &s.owner)
	}
	if err != nil && !errors.Is(err, errNoHead) {
		s.head.release()
		return err
	}
	return nil
}

func (s *store) save() error {
	n := s.totals
	body := fmt.Appendf(s.encode(), progressLayout, s.name, s.part, s.opened, s.joins, n.Commands, n.Programs, n.FilesChanged, n.Refusals, s.owner)
	return writeHead(s.head.File, body, s.key.mac(body))
}

// resume opens the file that the head names, and clears up after a writer that was killed.
//
// Preconditions: enter has found a head.
func (s *store) resume() error {
	if s.file == nil || s.file.Name() != s.path(s.part) {
		if _, err := os.Stat(s.path(s.part)); errors.Is(err, fs.ErrNotExist) && s.size > 0 {
			s.part, s.size = s.part+1, 0 // verify will miss that file
		}
		if s.size == 0 {
			s.opened = time.Now().UnixMilli()
		}
		file, err := s.openPart(s.part)
		if err != nil {
			return err
		}
		s.use(file)
	}
	s.file.torn = 0 // others have written since
	err := s.catchUp(s.file.File, s.key, forSession)
	if errors.Is(err, errChanged) {
		s.part, s.size = s.part+1, 0 // it stays as it was found, for verify to name
		return s.resume()
	}
	return err
}
