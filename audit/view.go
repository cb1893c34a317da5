package audit

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"go.uber.org/zap/zapcore"
)

// JSON writes the joined view, one object a line.
type JSON struct {
	out     io.Writer
	encoder *lineEncoder
}

// NewJSON returns a JSON that writes to out.
func NewJSON(out io.Writer) *JSON { return &JSON{out, newLineEncoder()} }

// Entry writes one operation.
func (j *JSON) Entry(e *Entry) error {
	return j.write(e.Time, func(o object) { o.joined(e) })
}

// Touch writes one operation, and how often it came.
func (j *JSON) Touch(t *Touch) error {
	return j.write(t.Time, func(o object) {
		o.joined(t.Entry)
		o.AddInt("times", t.Times)
		o.text("last_timestamp", Timestamp(t.Last))
	})
}

func (o object) joined(e *Entry) {
	o.text("session_id", e.Session.ID)
	o.owner(e.Session)
	o.entry(e)
	if e.Process != nil {
		o.chain(e.Process)
	}
}

// Info writes one session.
func (j *JSON) Info(info *Info) error {
	return j.write(info.Start, func(o object) {
		o.text("session_id", info.ID)
		o.owner(&info.Session)
		o.launch(&info.Session)
		o.text("command", Quote(info.Argv))
		o.policy(info.PolicyVersion, info.PolicySHA256)
		o.text("status", string(info.Status))
		if info.Status == Ended {
			o.AddInt("exit_code", info.ExitCode)
		} else {
			o.null("exit_code")
		}
		o.AddInt64("duration_ms", info.Duration.Milliseconds())
		o.summary(info.Summary)
		o.text("log", info.Path)
	})
}

// Tree writes each program before those beneath it.
func (j *JSON) Tree(roots []*Node) error { return j.nodes(roots, 0) }

func (j *JSON) nodes(nodes []*Node, depth int) error {
	for _, n := range nodes {
		if n.Event != Exec && depth > 0 {
			continue // its program has listed it
		}
		err := j.write(n.Time, func(o object) {
			o.text("session_id", n.Session.ID)
			o.AddInt("depth", depth)
			if n.Program != nil {
				o.id("program", n.Program.ID)
				o.id("parent", n.Program.Parent)
			}
			o.entry(n.Entry)
			if n.Times > 1 {
				o.AddInt("times", n.Times)
			}
			if len(n.Snapshots) > 0 {
				o.list("snapshots", n.Snapshots)
			}
			o.notes(n.Children)
		})
		if err == nil {
			err = j.nodes(n.Children, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// notes lists the children that are no programs.
func (o object) notes(children []*Node) {
	var refusals, events []*Node
	for _, n := range children {
		switch {
		case n.Event == Exec:
		case n.Refused():
			refusals = append(refusals, n)
		default:
			events = append(events, n)
		}
	}
	note := func(o object, n *Node) {
		o.text("event", string(n.Event))
		o.operation(&n.Record)
		o.AddInt("times", n.Times)
	}
	if objects(o, "refusals", refusals, note); len(events) > 0 {
		objects(o, "events", events, note)
	}
}

// Value writes anything that encoding/json can, with nothing in it that a terminal acts on.
func (j *JSON) Value(value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = j.out.Write(append(escapeUnprintable(line), '\n'))
	}
	return err
}

func (j *JSON) write(t time.Time, body fields) error {
	line := j.encoder.encode(t, body)
	defer line.Free()
	_, err := j.out.Write(escapeUnprintable(line.Bytes()))
	return err
}

// escapeUnprintable escapes what JSON lets stand but a terminal acts on: C1
// controls and bidi marks. Outside its strings, a line is all ASCII.
func escapeUnprintable(line []byte) []byte {
	first := slices.IndexFunc(line, func(c byte) bool { return c > '~' })
	if first < 0 {
		return line
	}
	out := slices.Clone(line[:first])
	for _, r := range string(line[first:]) {
		if r <= '~' || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

func (o object) entry(e *Entry) {
	o.text("event", string(e.Event))
	o.operation(&e.Record)
	o.policy(e.PolicyVersion, e.PolicySHA256)
	if p := e.Process; p != nil {
		o.program(&p.Program)
		o.AddString("command", toUnicode(p.Command()))
		o.text("command_sha256", p.CommandSHA256())
	}
	switch e.Event {
	case Exec:
		o.result(e.Result)
	case SessionStart:
		o.launch(e.Session)
		o.text("command", Quote(e.Session.Argv))
	case SessionEnd:
		o.result(e.Result)
		o.summary(e.Summary)
	default:
	}
}

func (o object) chain(p *Process) {
	objects(o, "chain", p.Chain(), func(o object, p *Process) {
		o.AddInt("pid", p.PID)
		o.AddString("exe", toUnicode(p.Exe))
		o.AddString("command", toUnicode(p.Command()))
	})
}

func (o object) result(r *Result) {
	if r == nil {
		o.null("exit_code")
		o.null("duration_ms")
	} else {
		o.AddInt("exit_code", r.ExitCode)
		o.AddInt64("duration_ms", r.Duration.Milliseconds())
	}
	if r == nil || r.StdoutSHA256 == "" {
		o.null("stdout_hash")
	} else {
		o.text("stdout_hash", r.StdoutSHA256)
	}
}

func (o object) null(key string) { _ = o.AddReflected(key, nil) }

// objects adds a list that has an object for each item.
func objects[T *Process | *Node | ending](o object, key string, items []T, add func(object, T)) {
	_ = o.AddArray(key, zapcore.ArrayMarshalerFunc(func(out zapcore.ArrayEncoder) error {
		var item T
		body := fields(func(o object) { add(o, item) })
		for _, item = range items {
			_ = out.AppendObject(body)
		}
		return nil
	}))
}
