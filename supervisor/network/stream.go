package network

import (
	"bufio"
	"errors"
	"io"
	"math"
	"net"
	"time"
)

// A stream is a connection that carries HTTP, on which no read or write waits for ever.
type stream struct {
	*bufio.Reader
	source *source
	conn   *net.TCPConn
}

// newStream returns a stream that copies all it reads from conn to echo.
func newStream(conn *net.TCPConn, echo io.Writer) *stream {
	s := &source{conn: conn, left: math.MaxInt64}
	return &stream{bufio.NewReaderSize(io.TeeReader(s, echo), 16<<10), s, conn}
}

func (s *stream) Write(p []byte) (int, error) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
	return s.conn.Write(p)
}

// linger lets the client take its last answer, which the reset that follows a close with unread input would destroy.
func (s *stream) linger() {
	_ = s.conn.CloseWrite()
	_ = s.conn.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, s.conn)
}

// A source is the reading side of a stream, with the bounds that hold while a header is read.
type source struct {
	conn  net.Conn
	left  int64
	until time.Time // if zero, each read has stallTimeout
}

func (s *source) Read(p []byte) (int, error) {
	if s.left == 0 {
		return 0, errors.New("header too large")
	}
	deadline := s.until
	if deadline.IsZero() {
		deadline = time.Now().Add(stallTimeout)
	}
	_ = s.conn.SetReadDeadline(deadline)
	size, err := s.conn.Read(p[:min(int64(len(p)), s.left)])
	s.left -= int64(size)
	return size, err
}
