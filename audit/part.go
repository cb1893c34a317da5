package audit

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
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
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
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

// lines returns those from an offset in them on.
func (p *part) lines(offset int64) (*lineScanner, error) {
	if !p.packed {
		return scanRange(p.File, offset, p.size), nil
	}
	if p.decoder == nil {
		p.decoder = decoders.Get().(*zstd.Decoder)
	}
	err := p.decoder.Reset(io.NewSectionReader(p, 0, p.size))
	if err == nil {
		_, err = io.CopyN(io.Discard, p.decoder, offset)
	}
	return scanLines(p.decoder, 2*p.size), err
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
	lines, err := p.lines(0)
	if err != nil {
		return nil
	}
	lines.Buffer(make([]byte, min(p.size+1, edgeSize)), longestLine)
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
	if lines, err := p.lines(0); err == nil {
		for lines.Scan() {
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
	lines := scanRange(p.File, offset, p.size)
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

func scanRange(f *os.File, from, to int64) *lineScanner {
	return scanLines(io.NewSectionReader(f, from, max(0, to-from)), to-from)
}

// scanLines takes a guess at the size, since a large buffer costs more than reading a short session.
func scanLines(r io.Reader, size int64) *lineScanner {
	s := &lineScanner{Scanner: bufio.NewScanner(r)}
	s.Buffer(make([]byte, min(max(size, 0)+1, 64<<10)), longestLine)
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
