package audit

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
)

// timeLayout is RFC 3339 with milliseconds, for a time in UTC.
const timeLayout = "2006-01-02T15:04:05.000Z"

// lineEncoder makes JSON lines. It is not safe for concurrent use.
type lineEncoder struct {
	json  zapcore.Encoder
	field [1]zapcore.Field // here and not on the stack, from where it would escape

	// Formatting a time costs as much as the rest of a line, and a build makes
	// many records in one millisecond.
	millisecond int64
	timestamp   []byte
}

func newLineEncoder() *lineEncoder {
	e := &lineEncoder{}
	e.json = zapcore.NewJSONEncoder(zapcore.EncoderConfig{TimeKey: "timestamp", EncodeTime: e.encodeTime})
	return e
}

func (e *lineEncoder) encodeTime(t time.Time, out zapcore.PrimitiveArrayEncoder) {
	if ms := t.UnixMilli(); ms != e.millisecond || e.timestamp == nil {
		e.millisecond, e.timestamp = ms, t.UTC().AppendFormat(e.timestamp[:0], timeLayout)
	}
	out.AppendByteString(e.timestamp)
}

// encode returns a line with the timestamp and body. The caller frees it.
func (e *lineEncoder) encode(t time.Time, body zapcore.ObjectMarshaler) *buffer.Buffer {
	e.field[0] = zapcore.Field{Type: zapcore.InlineMarshalerType, Interface: body}
	// Only a reflected field can fail, and the only one is a constant null.
	line, _ := e.json.EncodeEntry(zapcore.Entry{Time: t}, e.field[:])
	return line
}

// newSessionEncoder makes the lines of a session's log.
func newSessionEncoder(id string) *lineEncoder {
	e := newLineEncoder()
	e.json.AddString("session_id", id)
	return e
}

func (e *lineEncoder) appendLine(out []byte, t time.Time, body zapcore.ObjectMarshaler) []byte {
	line := e.encode(t, body)
	defer line.Free()
	return append(out, line.Bytes()...)
}

// fields is the body of a line, as a function.
type fields func(object)

func (f fields) MarshalLogObject(out zapcore.ObjectEncoder) error {
	f(object{out})
	return nil
}

// object adds fields to a JSON object, keeping the exact bytes of text. Its
// methods leave out a field that has its zero value.
type object struct{ zapcore.ObjectEncoder }

func (o object) text(key, value string) {
	if value != "" {
		o.AddString(key, toUnicode(value))
	}
}

func (o object) number(key string, value int) {
	if value != 0 {
		o.AddInt64(key, int64(value))
	}
}

func (o object) id(key string, id ProgramID) {
	if id != 0 {
		o.AddUint64(key, uint64(id))
	}
}

func (o object) flag(key string, value bool) {
	if value {
		o.AddBool(key, true)
	}
}

func (o object) list(key string, values []string) {
	_ = o.AddArray(key, zapcore.ArrayMarshalerFunc(func(out zapcore.ArrayEncoder) error {
		for _, value := range values {
			out.AppendString(toUnicode(value))
		}
		return nil
	}))
}

func (o object) table(key string, values map[string]string) {
	_ = o.AddObject(key, fields(func(o object) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			o.AddString(toUnicode(name), toUnicode(values[name]))
		}
	}))
}

// The groups of fields below are the same on disk and in the joined view.

func (o object) owner(s *Session) {
	o.AddString("user", toUnicode(s.User))
	o.AddString("hostname", toUnicode(s.Hostname))
	o.AddString("workspace", toUnicode(s.Workspace))
	o.table("labels", s.Labels)
}

func (o object) launch(s *Session) {
	o.text("kind", string(s.Kind))
	o.text("backend", s.Backend)
	o.text("guard_version", s.Version)
	o.list("argv", s.Argv)
	o.text("cwd", s.Cwd)
	o.text("received", s.Received)
}

func (o object) policy(version, sha256 string) {
	o.text("policy_version", version)
	o.text("policy_sha256", sha256)
}

func (o object) operation(r *Record) {
	o.number("pid", r.PID)
	o.number("ppid", r.PPID)
	o.text("path", r.Path)
	o.text("target", r.Target)
	o.text("host", r.Host)
	o.text("address", r.Address)
	o.number("port", r.Port)
	o.text("syscall", r.Syscall)
	o.text("decision", string(r.Decision))
	o.text("outcome", string(r.Outcome))
	o.text("matched_rule", r.Rule)
	o.text("reason", r.Reason)
	o.text("tier", r.Tier)
	o.flag("quiet", r.Quiet)
	o.text("subject", r.Subject)
	o.text("request_id", r.RequestID)
	o.text("grant_id", r.GrantID)
	o.text("approver", r.Approver)
	o.text("snapshot_id", r.SnapshotID)
	o.text("tool_name", r.Tool)
	o.text("tool_call_id", r.ToolCallID)
}

func (o object) program(p *Program) {
	o.text("exe", p.Exe)
	o.list("argv", p.Argv)
	o.text("cwd", p.Cwd)
	o.flag("unverified", p.Unverified)
	o.flag("outside", p.Outside)
}

func (o object) summary(s Summary) {
	o.AddInt("commands", s.Commands)
	o.AddInt("programs", s.Programs)
	o.AddInt("files_changed", s.FilesChanged)
	o.AddInt("refusals", s.Refusals)
}
