package audit

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"time"
	"unicode/utf8"
)

// Mirror is a copy of someone else's session, sealed with the key of the state
// directory that holds it. Each record keeps its number. It is not safe for
// concurrent use, and only one can be open for a session.
type Mirror struct {
	*store
	user    string
	encoder *lineEncoder
	line    diskLine
	lines   []byte
}

// A copy takes its sender's word for the time only within these bounds. A date in
// the future would stay the last of every listing, and each day in the past is an
// index on the servers that the copy is shipped to.
const (
	clockSlack     = time.Minute
	latestDelivery = 90 * day
)

// Mirror opens the copy of a session of user's, or prepares for its first record.
func (st Storage) Mirror(stateDir, id, user string) (*Mirror, error) {
	s, err := st.open(stateDir, id, true)
	if err == nil {
		err = s.enter(lockPatience)
	}
	if err != nil {
		return nil, fmt.Errorf("open the copy of a session: %w", err)
	}
	owner := digest(sha256.Sum256([]byte(user))).String() // of a size that fits the head
	switch {
	case s.seq == 0:
		s.owner = owner
	case s.owner != owner:
		err = errors.New("it is another user's")
	default:
		err = s.resume()
	}
	if err != nil {
		s.use(nil)
		s.head.release()
		return nil, fmt.Errorf("open the copy of session %s: %w", id, err)
	}
	return &Mirror{store: s, user: user, encoder: newSessionEncoder(id)}, nil
}

// Cursor says how many records the copy has, and so where its source must go on.
func (m *Mirror) Cursor() Cursor { return Cursor{Seq: m.seq} }

// Append adds lines as Feed.Lines gives them, of which the first is record number
// first. It passes over those that the copy has. A line that is not a record of
// this session becomes a gap record, so that it holds up none after it.
// What has been appended survives kill -9.
func (m *Mirror) Append(first uint64, lines [][]byte) error {
	if m.head.File == nil {
		return fs.ErrClosed
	}
	if first == 0 || first > m.seq+1 {
		return fmt.Errorf("copy session %s: got record %d, and the next is %d", m.id, first, m.seq+1)
	}
	lines = lines[min(uint64(len(lines)), m.seq+1-first):]
	if m.seq == 0 && len(lines) > 0 {
		if err := m.start(lines[0]); err != nil {
			return fmt.Errorf("copy session %s: %w", m.id, err)
		}
		lines = lines[1:]
	}
	if len(lines) == 0 {
		return nil
	}
	m.lines = m.lines[:0]
	now := time.Now()
	for _, line := range lines {
		m.add(line, now)
	}
	if err := m.append(m.lines); err != nil {
		return fmt.Errorf("copy session %s: %w", m.id, err)
	}
	return nil
}

func (m *Mirror) start(line []byte) error {
	if err := checkFormat("its first line", line); err != nil {
		return err
	}
	d := &m.line
	if err := d.decode(line); err != nil {
		return err
	}
	if d.Event != SessionStart || d.SessionID != m.id {
		return errors.New("its first line is not its session-start")
	}
	s, start, now, doubt := d.session(m.id), d.time, time.Now(), ""
	s.User, s.Received = m.user, Timestamp(now)
	if age := now.Sub(start); age < -clockSlack || age > latestDelivery {
		start, doubt = now, "dated by its arrival, since its own log says "+Timestamp(start)
	}
	return m.begin(start, m.encoder.appendLine(nil, start, fields(func(o object) {
		sessionStart(&s, d.Shared, m.key.public())(o)
		o.text("reason", doubt)
	})))
}

// add queues a line without its seal.
func (m *Mirror) add(line []byte, now time.Time) {
	start := len(m.lines)
	if record, seq := splitSeq(line); seq != 0 {
		m.lines = append(append(m.lines, record...), '}')
	} else {
		m.lines = append(m.lines, line...)
	}
	err := m.admit(m.lines[start:], now)
	if errors.Is(err, errFuture) { // as it is after the clock was set back
		m.lines = append(m.lines[:start], bytes.Replace(m.lines[start:], []byte(m.line.Timestamp), now.UTC().AppendFormat(nil, timeLayout), 1)...)
		err = m.admit(m.lines[start:], now)
	}
	if err != nil {
		gap := Record{Event: Gap, Reason: "a line was left out of this copy: " + err.Error(), Subject: string(line[:min(len(line), 1024)])}
		m.lines = m.encoder.appendLine(m.lines[:start], now, &diskRecord{gap})
	} else {
		m.lines = append(m.lines, '\n')
	}
}

var errFuture = errors.New("it is dated in the future")

func (m *Mirror) admit(line []byte, now time.Time) error {
	if len(line) > longestLine/2 || !bytes.HasSuffix(line, []byte("}")) || bytes.IndexByte(line, '\n') >= 0 || !utf8.Valid(line) {
		return errors.New("it is not one line of JSON")
	}
	d := &m.line
	if d.decode(line) != nil {
		return errors.New("it is not a record")
	}
	if d.SessionID != m.id || d.Event == SessionStart || d.User != "" || d.Seq != 0 || d.Hash != "" || d.Sig != "" {
		return errors.New("it names another session, a user or a seal")
	}
	if d.time.Sub(now) > clockSlack {
		return errFuture
	}
	return nil
}

// Sync makes what has been appended survive a power cut.
func (m *Mirror) Sync() error {
	if m.file == nil || m.synced == m.seq {
		return nil
	}
	// In this order, nothing on disk ever claims more records than are there.
	if err := m.file.sync(); err != nil {
		return err
	}
	if err := errors.Join(m.save(), m.head.Sync()); err != nil {
		return err
	}
	m.synced = m.seq
	return m.note()
}

// Close syncs the copy and lets go of it. It can be opened again.
func (m *Mirror) Close() error {
	if m.head.File == nil {
		return fs.ErrClosed
	}
	err := m.Sync()
	if m.file != nil {
		m.file.giveBack()
	}
	m.use(nil)
	m.head.release()
	m.head = lockedFile{}
	return err
}
