package audit

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// diskLine has every field that a line on disk can have.
type diskLine struct {
	Timestamp     string    `json:"timestamp"`
	SessionID     string    `json:"session_id"`
	Event         Event     `json:"event"`
	PID           int       `json:"pid"`
	PPID          int       `json:"ppid"`
	Actor         ProgramID `json:"actor"`
	Path          string    `json:"path"`
	Target        string    `json:"target"`
	Syscall       string    `json:"syscall"`
	Host          string    `json:"host"`
	Address       string    `json:"address"`
	Port          int       `json:"port"`
	Decision      Decision  `json:"decision"`
	Outcome       Outcome   `json:"outcome"`
	Rule          string    `json:"matched_rule"`
	Reason        string    `json:"reason"`
	Tier          string    `json:"tier"`
	Quiet         bool      `json:"quiet"`
	PolicyVersion string    `json:"policy_version"`
	PolicySHA256  string    `json:"policy_sha256"`
	Subject       string    `json:"subject"`
	RequestID     string    `json:"request_id"`
	GrantID       string    `json:"grant_id"`
	Approver      string    `json:"approver"`
	SnapshotID    string    `json:"snapshot_id"`
	Tool          string    `json:"tool_name"`
	ToolCallID    string    `json:"tool_call_id"`

	Program    ProgramID `json:"program"`
	Parent     ProgramID `json:"parent"`
	Exe        string    `json:"exe"`
	Argv       []string  `json:"argv"`
	Line       string    `json:"line"`
	Cwd        string    `json:"cwd"`
	Unverified bool      `json:"unverified"`
	Outside    bool      `json:"outside"`

	ExitCode   int    `json:"exit_code"`
	DurationMS int    `json:"duration_ms"`
	StdoutHash string `json:"stdout_hash"`

	Format    int               `json:"format"`
	Kind      Kind              `json:"kind"`
	User      string            `json:"user"`
	Hostname  string            `json:"hostname"`
	Workspace string            `json:"workspace"`
	Labels    map[string]string `json:"labels"`
	Backend   string            `json:"backend"`
	Version   string            `json:"guard_version"`
	Received  string            `json:"received"`

	Commands     int `json:"commands"`
	Programs     int `json:"programs"`
	FilesChanged int `json:"files_changed"`
	Refusals     int `json:"refusals"`

	Shared bool      `json:"shared"`
	Key    PublicKey `json:"key"`
	Seq    uint64    `json:"seq"`
	Hash   string    `json:"hash"`
	Sig    string    `json:"sig"`

	time time.Time
}

// decode replaces d with the record in a line.
func (d *diskLine) decode(line []byte) (err error) {
	lastStamp, lastTime := d.Timestamp, d.time
	*d = diskLine{}
	if !d.decodePlain(string(line)) {
		*d = diskLine{}
		if err := json.Unmarshal(line, d); err != nil {
			return fmt.Errorf("not a record: %w", err)
		}
		d.restoreBytes()
	}
	if d.Timestamp == lastStamp && !lastTime.IsZero() {
		d.time = lastTime
	} else if d.time, err = time.Parse(time.RFC3339, d.Timestamp); err != nil {
		return errors.New("not a record: it has no valid timestamp")
	}
	if d.Event == "" {
		return errors.New("not a record: it has no event")
	}
	return nil
}

func (d *diskLine) restoreBytes() {
	for _, s := range []*string{
		&d.Path, &d.Target, &d.Syscall, &d.Host, &d.Address, &d.Rule, &d.Reason, &d.Tier, &d.PolicyVersion, &d.PolicySHA256,
		&d.Exe, &d.Line, &d.Cwd, &d.StdoutHash, &d.User, &d.Hostname, &d.Workspace, &d.Backend, &d.Version,
		&d.Subject, &d.Approver, &d.Tool, &d.ToolCallID,
	} {
		*s = fromUnicode(*s)
	}
	for i, arg := range d.Argv {
		d.Argv[i] = fromUnicode(arg)
	}
	if d.Labels != nil {
		labels := make(map[string]string, len(d.Labels))
		for name, value := range d.Labels {
			labels[fromUnicode(name)] = fromUnicode(value)
		}
		d.Labels = labels
	}
}

// decodePlain reads the usual line, several times faster than encoding/json:
// as the writer spells it, with no flag, label or escape. It returns
// false for any other, valid or not.
func (d *diskLine) decodePlain(line string) bool {
	p := plain{rest: line, ok: isPlain(line)}
	for more := p.take('{'); more && p.ok; more = p.take(',') {
		key := p.text()
		p.need(':')
		switch text, number := d.field(key); {
		case text != nil:
			*text = p.text()
		case number != nil:
			*number = p.number()
		case key == "seq":
			d.Seq = uint64(p.number())
		case key == "actor":
			d.Actor = ProgramID(p.number())
		case key == "program":
			d.Program = ProgramID(p.number())
		case key == "parent":
			d.Parent = ProgramID(p.number())
		case key == "argv":
			d.Argv = p.list()
		case key == "labels" && p.take('{') && p.take('}'):
			d.Labels = map[string]string{}
		default:
			return false
		}
	}
	return p.ok && p.rest == "}" && line[0] == '{'
}

// field returns where a key's text or number goes, if it has one of those.
func (d *diskLine) field(key string) (text *string, number *int) {
	switch key {
	case "timestamp":
		return &d.Timestamp, nil
	case "session_id":
		return &d.SessionID, nil
	case "event":
		return (*string)(&d.Event), nil
	case "pid":
		return nil, &d.PID
	case "ppid":
		return nil, &d.PPID
	case "path":
		return &d.Path, nil
	case "target":
		return &d.Target, nil
	case "syscall":
		return &d.Syscall, nil
	case "host":
		return &d.Host, nil
	case "address":
		return &d.Address, nil
	case "port":
		return nil, &d.Port
	case "decision":
		return (*string)(&d.Decision), nil
	case "outcome":
		return (*string)(&d.Outcome), nil
	case "matched_rule":
		return &d.Rule, nil
	case "reason":
		return &d.Reason, nil
	case "tier":
		return &d.Tier, nil
	case "policy_version":
		return &d.PolicyVersion, nil
	case "policy_sha256":
		return &d.PolicySHA256, nil
	case "subject":
		return &d.Subject, nil
	case "request_id":
		return &d.RequestID, nil
	case "grant_id":
		return &d.GrantID, nil
	case "approver":
		return &d.Approver, nil
	case "snapshot_id":
		return &d.SnapshotID, nil
	case "tool_name":
		return &d.Tool, nil
	case "tool_call_id":
		return &d.ToolCallID, nil
	case "exe":
		return &d.Exe, nil
	case "line":
		return &d.Line, nil
	case "cwd":
		return &d.Cwd, nil
	case "exit_code":
		return nil, &d.ExitCode
	case "duration_ms":
		return nil, &d.DurationMS
	case "stdout_hash":
		return &d.StdoutHash, nil
	case "format":
		return nil, &d.Format
	case "kind":
		return (*string)(&d.Kind), nil
	case "user":
		return &d.User, nil
	case "hostname":
		return &d.Hostname, nil
	case "workspace":
		return &d.Workspace, nil
	case "backend":
		return &d.Backend, nil
	case "guard_version":
		return &d.Version, nil
	case "received":
		return &d.Received, nil
	case "commands":
		return nil, &d.Commands
	case "programs":
		return nil, &d.Programs
	case "files_changed":
		return nil, &d.FilesChanged
	case "refusals":
		return nil, &d.Refusals
	case "key":
		return (*string)(&d.Key), nil
	case "hash":
		return &d.Hash, nil
	case "sig":
		return &d.Sig, nil
	}
	return nil, nil
}

// isPlain reports whether each string in a line stands for its own bytes.
func isPlain(line string) bool {
	// Eight bytes at a time: taking a space from a control character sets its top bit.
	const spaces, tops = 0x2020202020202020, 0x8080808080808080
	rest := line
	for ; len(rest) >= 8; rest = rest[8:] {
		if word := binary.LittleEndian.Uint64([]byte(rest[:8])); (word-spaces)&^word&tops != 0 {
			return false
		}
	}
	for i := range len(rest) {
		if rest[i] < ' ' {
			return false
		}
	}
	return strings.IndexByte(line, '\\') < 0 && strings.IndexByte(line, byteMark[0]) < 0 && utf8.ValidString(line)
}

// plain takes values off the front of a plain line. Once ok is false it stays so.
type plain struct {
	rest string
	ok   bool
}

func (p *plain) take(c byte) bool {
	if p.rest == "" || p.rest[0] != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *plain) need(c byte) { p.ok = p.take(c) && p.ok }

func (p *plain) text() string {
	p.need('"')
	end := strings.IndexByte(p.rest, '"')
	if end < 0 {
		p.ok = false
		return ""
	}
	value := p.rest[:end]
	p.rest = p.rest[end+1:]
	return value
}

func (p *plain) number() (n int) {
	const longest = 18 // digits that cannot overflow
	i := 0
	for ; i < min(longest, len(p.rest)) && p.rest[i]-'0' < 10; i++ {
		n = n*10 + int(p.rest[i]-'0')
	}
	p.ok = p.ok && (i == 1 || i > 1 && p.rest[0] != '0')
	p.rest = p.rest[i:]
	return n
}

func (p *plain) list() []string {
	p.need('[')
	values := make([]string, 0, strings.Count(p.rest, `","`)+1)
	for more := true; more && p.ok; more = p.take(',') {
		values = append(values, p.text())
	}
	p.need(']')
	return values
}

func (d *diskLine) record() Record {
	return Record{
		Event: d.Event, PID: d.PID, PPID: d.PPID, Actor: d.Actor,
		Path: d.Path, Target: d.Target, Syscall: d.Syscall, Host: d.Host, Address: d.Address, Port: d.Port,
		Decision: d.Decision, Outcome: d.Outcome, Rule: d.Rule, Reason: d.Reason, Tier: d.Tier,
		PolicyVersion: d.PolicyVersion, PolicySHA256: d.PolicySHA256, Quiet: d.Quiet,
		Subject: d.Subject, RequestID: d.RequestID, GrantID: d.GrantID, Approver: d.Approver, SnapshotID: d.SnapshotID,
		Tool: d.Tool, ToolCallID: d.ToolCallID,
	}
}

func (d *diskLine) definesProgram() bool {
	return d.Event == Exec || d.Argv != nil && d.Event != SessionStart
}

func (d *diskLine) program() Program {
	return Program{ID: d.Program, Parent: d.Parent, Exe: d.Exe, Argv: d.Argv, Line: d.Line, Cwd: d.Cwd, Unverified: d.Unverified, Outside: d.Outside}
}

func (d *diskLine) session(id string) Session {
	return Session{
		Kind: d.Kind, ID: id, User: d.User, Hostname: d.Hostname, Workspace: d.Workspace, Backend: d.Backend, Version: d.Version,
		PolicyVersion: d.PolicyVersion, PolicySHA256: d.PolicySHA256, Cwd: d.Cwd, Labels: d.Labels, Argv: d.Argv, Received: d.Received,
	}
}

func (d *diskLine) summary() Summary {
	return Summary{Commands: d.Commands, Programs: d.Programs, FilesChanged: d.FilesChanged, Refusals: d.Refusals}
}
