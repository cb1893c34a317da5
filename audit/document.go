package audit

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"
)

// DocumentFormat is the version of what is shipped. It rises as format does.
const DocumentFormat = 1

// What a document repeats of other records is cut short, or one long command
// would be sent again with each thing that it did.
const (
	longestCommand = 1024
	longestLink    = 256
	mostLabels     = 32
	// Searchable is the longest text that a server is sure to have indexed whole.
	Searchable = 2048
)

// SessionKey names a session across a fleet. An id alone does not: a shared
// session has it again if it goes on after being pruned. Keys sort by start.
type SessionKey string

const keyLayout = "20060102T150405.000Z"

// Key is the same for a log and its Mirror, whose start has only milliseconds.
func (l Log) Key() SessionKey { return SessionKey(l.Start.UTC().Format(keyLayout) + "_" + l.ID) }

// Start returns when the session began.
func (k SessionKey) Start() time.Time {
	stamp, _, _ := strings.Cut(string(k), "_")
	start, _ := time.Parse(keyLayout, stamp)
	return start
}

// ID returns the session's id.
func (k SessionKey) ID() string {
	_, id, _ := strings.Cut(string(k), "_")
	return id
}

// Document is a record as it is shipped: the joined view, with what it takes to
// read it back. It never changes once sent, so an exit is a document too.
type Document struct {
	*Entry
	Key SessionKey
	// StandIn marks a gap that takes the place of record Seq.
	StandIn bool

	ended []ending // on an exit, each program that the process ran
}

type ending struct {
	program ProgramID
	result  *Result
}

// Missing returns the gap that stands in for a record that cannot be shipped.
func Missing(key SessionKey, s *Session, seq uint64, at time.Time, reason string) *Document {
	if s == nil {
		s = &Session{ID: key.ID()}
	}
	e := &Entry{Record: Record{Event: Gap, Reason: reason}, Seq: seq, Time: at, Session: s, place: place{time: at}}
	return &Document{Entry: e, Key: key, StandIn: true}
}

// Documents is Entries for shipping. Damage is a gap, and any error is the last.
func (f *Feed) Documents() iter.Seq2[*Document, error] {
	return func(yield func(*Document, error) bool) {
		r := f.reader
		key := r.log.Key()
		for e, err := range f.Entries() {
			var d *Document
			if _, damaged := errors.AsType[*DamageError](err); damaged {
				if r.scan.seq < r.after {
					continue
				}
				d, err = Missing(key, r.session, r.scan.seq, cmp.Or(r.place.time, r.start), err.Error()), nil
			} else if err == nil {
				d = &Document{Entry: e, Key: key, ended: r.endings(e)}
			}
			if !yield(d, err) {
				return
			}
		}
	}
}

func (r *reader) endings(e *Entry) (ended []ending) {
	if e.Event != Exit {
		return nil
	}
	for p := e.Process; p != nil && p.PID == e.Process.PID; p = p.Caller {
		if result := r.result(p.ID); result != nil {
			ended = append(ended, ending{p.ID, result})
		}
	}
	return ended
}

// Form is the shape in which a server takes documents.
type Form struct {
	// Longest is the most bytes kept of one text or list.
	Longest int
	// Columns writes the chain as a list for each of its fields.
	Columns bool
}

// DocumentEncoder makes JSON lines. It is not safe for concurrent use.
type DocumentEncoder struct{ lines *lineEncoder }

// NewDocumentEncoder returns an encoder.
func NewDocumentEncoder() *DocumentEncoder { return &DocumentEncoder{newLineEncoder()} }

// Append adds a document and a newline to out.
func (x *DocumentEncoder) Append(out []byte, d *Document, form Form) []byte {
	return x.append(out, d.Time, func(o object) { (&shaper{object: o, Form: form}).document(d) })
}

// Extent is how much of a session has been shipped.
type Extent struct {
	Seq       uint64 `json:"seq"`
	Documents uint64 `json:"documents"` // fewer than Seq, as a leave is none
}

// Digest is a session as a fleet lists it.
type Digest struct {
	Info
	Extent
	Key SessionKey
}

// AppendDigest adds a digest and a newline to out.
func (x *DocumentEncoder) AppendDigest(out []byte, d *Digest, form Form) []byte {
	return x.append(out, d.Start, func(o object) {
		s := &shaper{object: o, Form: form}
		s.session(d.Key, &d.Session, true)
		o.policy(s.clip(d.PolicyVersion), s.clip(d.PolicySHA256))
		o.text("status", string(d.Status))
		if d.Status == Ended {
			o.AddInt("exit_code", d.ExitCode)
		}
		o.AddInt64("duration_ms", d.Duration.Milliseconds())
		o.summary(d.Summary)
		o.text("log", d.Path)
		o.AddUint64("seq", d.Seq)
		o.AddUint64("documents", d.Documents)
		o.AddInt64("updated", time.Now().UnixMilli())
		o.flag("clipped", s.clipped)
	})
}

func (x *DocumentEncoder) append(out []byte, t time.Time, body fields) []byte {
	line := x.lines.encode(t, body)
	defer line.Free()
	return append(out, escapeUnprintable(line.Bytes())...)
}

// shaper writes one document within a Form.
type shaper struct {
	object
	Form
	clipped bool // some of the record itself is left out
}

func (s *shaper) document(d *Document) {
	s.session(d.Key, d.Session, d.Event == SessionStart)
	s.AddUint64("seq", d.Seq)
	s.AddInt64("order_ms", d.place.time.UnixMilli())
	r := d.Record
	for _, text := range []*string{
		(*string)(&r.Event), &r.Path, &r.Target, &r.Syscall, &r.Host, &r.Address, (*string)(&r.Decision), (*string)(&r.Outcome), &r.Rule, &r.Reason,
		&r.Tier, &r.PolicyVersion, &r.PolicySHA256, &r.Subject, &r.RequestID, &r.GrantID, &r.Approver, &r.SnapshotID, &r.Tool, &r.ToolCallID,
	} {
		*text = s.clip(*text)
	}
	s.text("event", string(r.Event))
	s.operation(&r)
	s.policy(r.PolicyVersion, r.PolicySHA256)
	long := max(len(r.Path), len(r.Target), len(r.Host), len(r.Address), len(r.Subject)) > Searchable
	if p := d.Process; p != nil {
		s.process(p, d.Program != nil)
		long = long || max(len(p.Exe), len(p.Command())) > longestCommand
	}
	if d.Result != nil {
		s.result(d.Result)
	}
	if d.Event == SessionEnd {
		s.summary(d.Summary)
	}
	// Only a reader of the fleet needs this, so it goes first where room is short.
	if len(d.ended) > 0 && !s.Columns && s.Longest > longestCommand {
		objects(s.object, "ended", d.ended, func(o object, e ending) {
			o.id("program", e.program)
			o.result(e.result)
		})
	}
	s.flag("long", long)
	s.flag("clipped", s.clipped)
}

// session writes labels as KEY=VALUE, so that no key becomes a field of an index.
func (s *shaper) session(key SessionKey, of *Session, whole bool) {
	short := s.brief
	if whole {
		short = s.clip
	}
	s.number("format", DocumentFormat)
	s.text("session_id", of.ID)
	s.text("session_key", string(key))
	s.text("user", short(of.User))
	s.text("hostname", short(of.Hostname))
	s.text("workspace", short(of.Workspace))
	_ = s.AddArray("labels", zapcore.ArrayMarshalerFunc(func(out zapcore.ArrayEncoder) error {
		if !whole && len(of.Labels) > mostLabels {
			return nil
		}
		room := s.Longest
		for _, name := range slices.Sorted(maps.Keys(of.Labels)) {
			label := strings.ReplaceAll(toUnicode(short(name)), "=", byteMark+"3d") + "=" + toUnicode(short(of.Labels[name]))
			if room -= len(label); room < 0 {
				s.clipped = s.clipped || whole
				break
			}
			out.AppendString(label)
		}
		return nil
	}))
	if whole {
		s.launch(&Session{Kind: Kind(short(string(of.Kind))), Backend: short(of.Backend), Version: short(of.Version), Argv: s.clipList(of.Argv), Cwd: short(of.Cwd)})
		s.text("command", s.brief(Quote(of.Argv)))
	}
}

// process writes all of a program only in the record that defines it.
func (s *shaper) process(p *Process, defines bool) {
	if defines {
		s.id("program", p.ID)
		s.id("parent", p.Parent)
		s.program(&Program{Exe: s.clip(p.Exe), Argv: s.clipList(p.Argv), Cwd: s.clip(p.Cwd), Unverified: p.Unverified, Outside: p.Outside})
		s.text("line", s.clip(p.Line))
	} else {
		s.id("actor", p.ID)
		s.text("exe", s.brief(p.Exe))
		s.text("cwd", s.brief(p.Cwd))
	}
	s.text("command", s.brief(p.Command()))
	s.text("command_sha256", p.CommandSHA256())

	longest := min(s.Longest, longestLink)
	chain, _ := p.Outline(lastLinks)
	if first, last := min(firstLinks, longest/32), min(lastLinks, longest/8); len(chain) > first+last {
		chain = slices.Delete(chain, first, len(chain)-last)
	}
	if !s.Columns {
		objects(s.object, "chain", chain, func(o object, p *Process) {
			o.id("program", p.ID)
			o.AddInt("pid", p.PID)
			o.text("exe", Clip(p.Exe, longest))
			o.text("command", Clip(p.Command(), longest))
		})
		return
	}
	column := func(key string, add func(zapcore.ArrayEncoder, *Process)) {
		_ = s.AddArray(key, zapcore.ArrayMarshalerFunc(func(out zapcore.ArrayEncoder) error {
			for _, p := range chain {
				add(out, p)
			}
			return nil
		}))
	}
	column("chain_pid", func(out zapcore.ArrayEncoder, p *Process) { out.AppendInt(p.PID) })
	column("chain_exe", func(out zapcore.ArrayEncoder, p *Process) { out.AppendString(toUnicode(Clip(p.Exe, longest))) })
	column("chain_command", func(out zapcore.ArrayEncoder, p *Process) { out.AppendString(toUnicode(Clip(p.Command(), longest))) })
}

// brief shortens what another record has in full.
func (s *shaper) brief(text string) string { return Clip(text, min(s.Longest, longestCommand)) }

func (s *shaper) clip(text string) string {
	s.clipped = s.clipped || len(text) > s.Longest
	return Clip(text, s.Longest)
}

func (s *shaper) clipList(words []string) []string {
	room := s.Longest
	for i, word := range words {
		if len(word) >= room {
			s.clipped = true
			return append(slices.Clone(words[:i]), Clip(word+" ", max(0, room-1)))
		}
		room -= len(word) + 1
	}
	return words
}
