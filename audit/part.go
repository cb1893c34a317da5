package audit

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

const (
	// The kernel allows 6 MB of arguments, and escapes make a byte at most six.
	longestLine = 128 << 20
	// edgeSize is how much of either end of a file is looked at for its first or last line.
	edgeSize = 4096
)

// part is one file of a log, open for reading.
type part struct {
	*os.File
	size     int64 // on disk, when it was opened
	modified time.Time
	packed   bool
	decoder  *zstd.Decoder
}

// paths returns the names that a part can have. Where a crash has left both,
// the first counts.
func (l Log) paths(n int) []string {
	if l.base != "" {
		path := partPath(l.base, n)
		return []string{path, path + packedSuffix}
	} else if n == 1 {
		return []string{l.Path}
	}
	return nil
}

func (l Log) has(n int) bool {
	for _, path := range l.paths(n) {
		if unix.Access(path, unix.F_OK) == nil {
			return true
		}
	}
	return false
}

func (l Log) lastPart() int {
	n := max(1, l.parts)
	for l.has(n + 1) {
		n++
	}
	return n
}

func (l Log) open(n int) (p *part, err error) {
	for _, path := range l.paths(n) {
		if p, err = openPart(path); !errors.Is(err, fs.ErrNotExist) {
			return p, err
		}
	}
	return nil, readError(l.paths(n)[0], unix.ENOENT)
}

func openPart(path string) (*part, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0) // it could be a FIFO
	if err != nil {
		return nil, readError(path, err)
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errors.New("not a regular file")
	}
	if err == nil {
		err = unix.SetNonblock(fd, false)
	}
	if err != nil {
		unix.Close(fd)
		return nil, readError(path, err)
	}
	p := &part{File: os.NewFile(uintptr(fd), path), size: stat.Size, modified: time.Unix(stat.Mtim.Unix())}
	p.packed = string(p.read(0, 4)) == "\x28\xb5\x2f\xfd"
	return p, nil
}

var decoders = sync.Pool{New: func() any {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false), zstd.WithDecoderMaxWindow(32<<20)) // the options are valid
	return d
}}

func (p *part) Close() error {
	if p.decoder != nil {
		_ = p.decoder.Reset(nil)
		decoders.Put(p.decoder)
	}
	return p.File.Close()
}

// live reports whether the file has a writer, or is so new that it is about to.
func (p *part) live() bool {
	return hasWriter(p.File) || p.size == 0 && time.Since(p.modified).Abs() < lockPatience
}

// text returns the lines from an offset in them on.
func (p *part) text(offset int64) (io.Reader, error) {
	if !p.packed {
		return io.NewSectionReader(p, offset, max(0, p.size-offset)), nil
	}
	if p.decoder == nil {
		p.decoder = decoders.Get().(*zstd.Decoder)
	}
	err := p.decoder.Reset(io.NewSectionReader(p, 0, p.size))
	if err == nil {
		_, err = io.CopyN(io.Discard, p.decoder, offset)
	}
	return p.decoder, err
}

// read returns what it can of a range of the file as it is on disk.
func (p *part) read(offset, size int64) []byte {
	data := make([]byte, size)
	n, _ := p.ReadAt(data, offset)
	return data[:n]
}

func (p *part) firstLine() []byte {
	if x := p.index(); x != nil && len(x.first) > 0 {
		return x.first
	}
	text, err := p.text(0)
	if err != nil {
		return nil
	}
	lines := scanLines(text)
	lines.Buffer(make([]byte, edgeSize), longestLine)
	lines.Scan()
	return lines.Bytes()
}

// lastLine returns the last whole line, or as much of it as is near the end.
func (p *part) lastLine() (line []byte) {
	if !p.packed {
		tail := p.read(max(0, p.size-edgeSize), min(p.size, edgeSize))
		tail = tail[:max(0, bytes.LastIndexByte(tail, '\n'))]
		return tail[bytes.LastIndexByte(tail, '\n')+1:]
	}
	if x := p.index(); x != nil {
		return x.last
	}
	if text, err := p.text(0); err == nil {
		for lines := scanLines(text); lines.Scan(); {
			line = append(line[:0], lines.Bytes()...)
		}
	}
	return line
}

// settle leaves out the lines of a write that is not finished, and may yet be taken back.
func (p *part) settle(offset int64) {
	if p.packed || p.size <= offset || endsWrite(p.lastLine()) {
		return
	}
	lines := scanLines(io.NewSectionReader(p, offset, p.size-offset))
	for p.size = offset; lines.Scan(); {
		if offset += int64(len(lines.Bytes())) + 1; endsWrite(lines.Bytes()) {
			p.size = offset
		}
	}
}

// lineScanner gives whole lines. A last one with no newline is still being
// written or was cut short by a crash.
type lineScanner struct {
	*bufio.Scanner
	torn int // its length
}

func scanLines(r io.Reader) *lineScanner {
	s := &lineScanner{Scanner: bufio.NewScanner(r)}
	s.Buffer(make([]byte, 64<<10), longestLine)
	var searched int // so that a long line is not searched again with each read
	s.Split(func(data []byte, _ bool) (int, []byte, error) {
		end := bytes.IndexByte(data[searched:], '\n')
		if end < 0 {
			searched, s.torn = len(data), len(data)
			return 0, nil, nil
		}
		end, searched, s.torn = end+searched, 0, 0
		return end + 1, data[:end], nil
	})
	return s
}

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
	text, err := p.text(s.offset)
	if err != nil {
		return false, readError(s.path, err)
	}
	if p.packed || p.size > s.offset {
		lines := scanLines(text)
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
