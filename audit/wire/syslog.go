package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// Syslog names a syslog server. In settings, an address alone may stand for it.
type Syslog struct {
	// Address is "local", a socket's path, or udp://, tcp:// or tls://HOST[:PORT].
	Address string `yaml:"address"`
	// Facility is "user" if empty.
	Facility string `yaml:"facility"`
	TLS      `yaml:",inline"`
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Syslog) UnmarshalText(text []byte) error {
	*s = Syslog{Address: string(text)}
	return nil
}

// Check finds the mistakes that show without reading a file.
func (s *Syslog) Check() error {
	_, err := s.Writer()
	return err
}

// facilities are in the order of their numbers.
var facilities = [...]string{
	1: "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp",
	16: "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
}

// Severity is how grave a message is.
type Severity int

// The severities that guard uses.
const (
	Error Severity = iota + 3
	Warning
	Notice
	Info
)

// MaxText is the longest text that fits, with its header, in the 8,096 bytes
// that rsyslog takes by default.
const MaxText = 7700

// Message is one syslog message. Its Text is one line of at most MaxText bytes.
type Message struct {
	Time     time.Time
	Severity Severity
	// ID is the kind of message.
	Hostname, ID string
	Text         []byte
}

// SyslogWriter writes RFC 5424. Syslog has no receipts: a message that was
// written may still be lost. It is not safe for concurrent use.
type SyslogWriter struct {
	network, address string
	facility         int
	tls              TLS

	conn net.Conn
	// ended hears once the server has closed a stream.
	ended chan ending
}

// ending has an error unless the stream was closed in good order.
type ending struct{ err error }

// Writer returns a writer that connects when it needs to.
func (s *Syslog) Writer() (*SyslogWriter, error) {
	w := &SyslogWriter{network: "unixgram", address: s.Address, tls: s.TLS}
	if w.facility = slices.Index(facilities[:], cmp.Or(strings.ToLower(s.Facility), "user")); w.facility < 0 {
		return nil, fmt.Errorf("unknown facility %q; use user, daemon, auth, authpriv or local0 to local7", s.Facility)
	}
	switch u, err := url.Parse(s.Address); {
	case strings.EqualFold(s.Address, "local"):
		w.address = "/dev/log"
	case strings.HasPrefix(s.Address, "/"):
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"udp", "tcp", "tls"}, u.Scheme):
		return nil, fmt.Errorf("%q is not a syslog address; use local, a socket's path, or udp://, tcp:// or tls://HOST:PORT", s.Address)
	case u.Scheme == "tls":
		w.network, w.address = u.Scheme, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6514"))
	default:
		w.network, w.address = u.Scheme, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "514"))
	}
	return w, s.check(w.network)
}

func (w *SyslogWriter) streams() bool { return w.network == "tcp" || w.network == "tls" }

// Write sends messages, for as long as ctx lasts. After an error, any of them
// may have been sent.
func (w *SyslogWriter) Write(ctx context.Context, messages ...Message) error {
	var packets [][]byte
	for _, m := range messages {
		if len(m.Text) > MaxText {
			return fmt.Errorf("a message of %d bytes is over syslog's limit of %d", len(m.Text), MaxText)
		}
		packet := w.format(&m)
		if w.streams() { // counted, as RFC 5425 and 6587 say, so no text can end a message
			packet = fmt.Appendf(nil, "%d %s", len(packet), packet)
		}
		packets = append(packets, packet)
	}
	if w.streams() {
		packets = [][]byte{slices.Concat(packets...)}
	}
	if err := w.connect(ctx); err != nil {
		return err
	}
	conn := w.conn
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	for _, packet := range packets {
		if _, err := conn.Write(packet); err != nil {
			w.drop()
			return err
		}
	}
	return nil
}

func (w *SyslogWriter) format(m *Message) []byte {
	return fmt.Appendf(nil, "<%d>1 %s %s guard %d %s - %s", w.facility*8+int(m.Severity),
		m.Time.UTC().Format("2006-01-02T15:04:05.000Z"), headerField(m.Hostname, 255), os.Getpid(), headerField(m.ID, 32), m.Text)
}

func headerField(text string, longest int) string {
	text = strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '_'
		}
		return r
	}, text)
	return cmp.Or(text[:min(len(text), longest)], "-")
}

func (w *SyslogWriter) connect(ctx context.Context) error {
	select {
	case <-w.ended: // the first write to a closed stream would succeed, and be lost
		w.drop()
	default:
	}
	if w.conn != nil {
		return nil
	}
	network, dial := w.network, new(net.Dialer).DialContext
	if network == "tls" {
		config, err := w.tls.config()
		if err != nil {
			return err
		}
		network, dial = "tcp", (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, network, w.address)
	if err != nil {
		return err
	}
	if w.conn = conn; w.streams() {
		ended := make(chan ending, 1)
		w.ended = ended
		go func() {
			_, err := io.Copy(io.Discard, conn)
			ended <- ending{err}
			close(ended)
		}()
	}
	return nil
}

func (w *SyslogWriter) drop() {
	conn := w.conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // TLS would wait to say goodbye
	}
	_ = conn.Close()
	w.conn, w.ended = nil, nil
}

// Confirm is the nearest to a receipt that a stream has: the server closes it
// once it has read to the end. So does the kernel for a server that has died,
// which is why a second, empty stream must be closed the same way.
func (w *SyslogWriter) Confirm(ctx context.Context) error {
	if !w.streams() {
		return nil
	}
	err := w.finish(ctx)
	if err == nil {
		err = w.connect(ctx)
	}
	if err == nil {
		err = w.finish(ctx)
	}
	return err
}

// Close waits a moment for the server to read to the end of a stream. Closing
// while its session tickets are on their way would reset it.
func (w *SyslogWriter) Close() error {
	const linger = 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), linger)
	defer cancel()
	if err := w.finish(ctx); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}

func (w *SyslogWriter) finish(ctx context.Context) error {
	conn := w.conn
	if conn == nil {
		return nil
	}
	defer w.drop()
	stream, ok := conn.(interface{ CloseWrite() error })
	if !ok || !w.streams() {
		return nil
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if err := stream.CloseWrite(); err != nil {
		return err
	}
	return (<-w.ended).err
}
