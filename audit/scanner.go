package audit

import (
	"bytes"
	"errors"
	"io/fs"
	"iter"
)

var errMissing = errors.New("the file is missing")

// scanner reads a log's lines through all its files. Between reads it holds no descriptor.
type scanner struct {
	log Log

	path   string // of the last line, as are part, line and seq
	part   int
	line   int
	seq    uint64
	offset int64
	spent  bool // the part has no more

	shared   bool
	finished bool // the log has no more, and never will
}

// lines returns those written since the last call. It goes on after a
// DamageError, and is finished with any other.
func (s *scanner) lines() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for missing := false; !s.finished; {
			if s.part == 0 || s.spent {
				if s.spent && !s.hasNext() {
					return
				}
				s.part, s.line, s.offset, s.spent = s.part+1, 0, 0, false
			}
			p, err := s.log.open(s.part)
			more := true
			switch {
			case err == nil:
				more, err = s.read(p, yield)
				missing, _ = false, p.Close()
			case errors.Is(err, fs.ErrNotExist) && s.hasNext():
				s.spent, err = true, nil
				more = missing || yield(nil, &DamageError{partPath(s.log.base, s.part), 1, errMissing})
				missing = true
			}
			if err != nil {
				s.finished = true
				yield(nil, err)
			}
			if !more || !s.spent {
				return
			}
		}
	}
}

func (s *scanner) hasNext() bool { return s.part < s.log.parts || s.log.has(s.part+1) }

func (s *scanner) read(p *part, yield func([]byte, error) bool) (more bool, err error) {
	// In this order, or the last lines could come in between.
	live, complete := p.live(), s.hasNext()
	if s.path, p.size = p.Name(), sizeOf(p.File); !complete && (live || s.shared || s.seq == 0 && isShared(p.firstLine())) {
		p.settle(s.offset)
	}
	lines, err := p.lines(s.offset)
	if err != nil {
		return false, readError(s.path, err)
	}
	for lines.Scan() {
		line := lines.Bytes()
		s.offset, s.line, s.seq = s.offset+int64(len(line))+1, s.line+1, s.seq+1
		if s.line == 1 {
			if err := s.begin(line); err != nil {
				return false, err
			}
		}
		if !yield(line, nil) {
			return false, nil
		}
	}
	if err := lines.Err(); err != nil {
		return false, readError(s.path, err)
	}
	s.spent, s.finished = complete || p.packed, !complete && !live && !s.shared
	return true, nil
}

// begin takes in the first line of a file.
func (s *scanner) begin(line []byte) error {
	if s.part > 1 {
		_, seq := splitSeq(line)
		s.seq = max(s.seq, seq) // a file before it may be missing
		return nil
	}
	s.shared = isShared(line)
	return checkFormat(s.path, line)
}

func isShared(sessionStart []byte) bool {
	return bytes.Contains(sessionStart, []byte(`,"shared":true`))
}
