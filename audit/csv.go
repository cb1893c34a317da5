package audit

import (
	"encoding/csv"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// CSV writes the joined view as a table, one row a line.
type CSV struct {
	out *csv.Writer
	row []string
}

const csvHeader = "timestamp,session_id,user,hostname,workspace,event,decision,outcome,matched_rule,reason,tier," +
	"pid,ppid,exe,command,cwd,chain,path,target,syscall,host,address,port,subject," +
	"request_id,grant_id,approver,snapshot_id,tool_name,tool_call_id,exit_code,duration_ms,stdout_hash," +
	"command_sha256,policy_version,policy_sha256,labels,flags"

// NewCSV writes the header, and returns a CSV for the rows.
func NewCSV(out io.Writer) (*CSV, error) {
	_, err := io.WriteString(out, csvHeader+"\n")
	return &CSV{out: csv.NewWriter(out)}, err
}

// Entry writes one operation.
func (c *CSV) Entry(e *Entry) error {
	var exe, command, commandSHA256, cwd, exit, took, stdout string
	var chain, labels, flags []string
	if e.Quiet {
		flags = append(flags, "quiet")
	}
	if p := e.Process; p != nil {
		exe, command, commandSHA256, cwd = p.Exe, p.Command(), p.CommandSHA256(), p.Cwd
		links, between := p.Outline(lastLinks)
		for _, link := range links {
			chain = append(chain, filepath.Base(link.Exe))
		}
		if between > 0 {
			chain = slices.Insert(chain, firstLinks, "("+strconv.Itoa(between)+" more)")
		}
		flags = append(flags, p.Caveats()...)
	} else if e.Event == SessionStart {
		command, cwd = Quote(e.Session.Argv), e.Session.Cwd
	}
	if r := e.Result; r != nil {
		exit, took, stdout = strconv.Itoa(r.ExitCode), strconv.FormatInt(r.Duration.Milliseconds(), 10), r.StdoutSHA256
	}
	s := e.Session
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		labels = append(labels, name+"="+s.Labels[name])
	}
	c.row = append(c.row[:0],
		Timestamp(e.Time), s.ID, s.User, s.Hostname, s.Workspace, string(e.Event), string(e.Decision), string(e.Outcome), e.Rule, e.Reason, e.Tier,
		unlessZero(e.PID), unlessZero(e.PPID), exe, command, cwd, strings.Join(chain, " > "), e.Path, e.Target, e.Syscall, e.Host, e.Address, unlessZero(e.Port), e.Subject,
		e.RequestID, e.GrantID, e.Approver, e.SnapshotID, e.Tool, e.ToolCallID, exit, took, stdout,
		commandSHA256, e.PolicyVersion, e.PolicySHA256, strings.Join(labels, " "), strings.Join(flags, " "),
	)
	for i, text := range c.row {
		c.row[i] = cell(text)
	}
	_ = c.out.Write(c.row)
	c.out.Flush()
	return c.out.Error()
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// cell makes text that a spreadsheet takes as text.
func cell(text string) string {
	// A cell holds 32,767 characters, and an escape makes a byte at most four.
	const longest = 8000
	text = Printable(Shorten(text, longest))
	// Where the list separator is a semicolon, a cell begins after each one.
	parts := strings.Split(text, ";")
	for i, part := range parts {
		if startsFormula(part) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func startsFormula(text string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimLeft(text, ` "`))
	return strings.ContainsRune("=+-@＝＋－＠", first)
}
