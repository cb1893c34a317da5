package gate

import (
	"bytes"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
	"guard/supervisor/program"
	"guard/supervisor/resolve"
)

// pendingExec is a judged exec, with what the kernel should be found to have
// loaded at its stop.
type pendingExec struct {
	program *policy.Program
	verdict policy.Verdict
	known   bool // it is a known agent
	// grant has approved it, and cover is what it inherits or gains by that.
	grant *approval.Grant
	cover *approval.Cover
	// deferred: it is a shell whose commands have grants of their own.
	deferred bool

	loaded      resolve.ID
	argv        []string
	interpreter string
}

// maxChain bounds the memory of a program that execs itself for ever.
const maxChain = 10_000

var (
	noSetuid   = denial("no-new-privs", "a set-user-id program gains no rights under guard; to have the user approve it and guard run it outside, use: guard exec 'sudo …'")
	unreadable = denial("execute-only", "guard cannot read this program, so it could not follow what it does; make it readable")
	foreignELF = denial(closedDoor, "32-bit programs make system calls that guard does not gate")
	tooDeep    = denial("chain-limit", "the call chain is already 10,000 programs long")
)

// execveat takes (dir, path, argv, environment, flags). Guard cannot make an exec
// for its caller, so the verdict here only lets a refusal fail the call. What
// counts is the check at the stop, in [Gate.Execed].
func execveat(c *call) (reply, error) {
	c.thread.exec.Store(nil)
	flags := c.int(4)
	file, err := c.fileAt(0, flags&unix.AT_SYMLINK_NOFOLLOW == 0, flags&unix.AT_EMPTY_PATH != 0)
	if err != nil {
		return reply{}, err
	}
	defer file.Close()
	if file.Is(unix.S_IFLNK) {
		return reply{}, unix.ELOOP
	}
	if !file.Is(unix.S_IFREG) || file.Mode&0o111 == 0 {
		return reply{}, unix.EACCES
	}
	exec := program.Exec{Called: c.execName()}
	v := newVectors(c.thread.tid)
	defer v.close()
	if err := v.given(&exec, c.args[2], c.args[3]); err != nil {
		return reply{}, err
	}
	pending := c.judgeExec(&c.caller, c.thread.process, &file, exec)
	if !c.backend.Valid() {
		return reply{}, unix.ESRCH
	}
	if refused := c.refuseEarly(*pending); refused != nil {
		return reply{}, refused
	}
	c.backend.Outlast(WritableCopies)
	c.thread.exec.Store(pending)
	return continued, nil
}

// refuseEarly returns the refusal of an exec that need not wait for its stop. A
// question does, since a parent may be frozen in vfork until then. So does a
// shell's line, whose caller then does not try the next shell on PATH.
func (c *call) refuseEarly(e pendingExec) *refusal {
	w, last := c.asker(), c.thread.untraced // no stop will come
	if e.verdict.WholeLine && !last {
		return nil
	}
	var q *question
	if e.asks() {
		q = w.settleExec(&e, last)
	}
	switch {
	case q != nil && q.holds() && !last:
	case !e.passes():
		return &refusal{record: c.execRecord(w.process, &e, c.entry.name), errno: unix.EACCES, question: q}
	case last:
		return c.commit(w.process, &e, true)
	}
	return nil
}

// execName returns the name by which the kernel passes a script to its interpreter.
func (c *call) execName() string {
	name := c.firstText
	if c.int(0) == unix.AT_FDCWD || path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix("/dev/fd/"+strconv.Itoa(c.int(0))+"/"+name, "/")
}

// judgeExec judges file as the next program of p.
func (g *Gate) judgeExec(caller *resolve.Caller, p *process, file *resolve.File, exec program.Exec) *pendingExec {
	pending := g.judgeScript(caller, p, file, exec)
	if cover := p.program.Load().cover; cover != nil {
		var approved bool
		if pending.cover, approved = cover.Exec(g.policy.Load(), p.pid, pending.program, pending.verdict); approved {
			pending.grant = cover.Grant
		}
	}
	return pending
}

// judgeScript judges a script along with its interpreter, since its first line
// can hold a whole command.
func (g *Gate) judgeScript(caller *resolve.Caller, p *process, file *resolve.File, exec program.Exec) *pendingExec {
	exec.Cwd = caller.Cwd()
	pending, header := g.judgeFile(caller, p, file, exec)
	words := shebang(header)
	if words == nil || pending.verdict.Decision == policy.Deny {
		return pending
	}
	interpreter, err := caller.Find(resolve.Path{Dir: unix.AT_FDCWD, Name: words[0]}, true)
	if err != nil {
		return pending
	}
	defer interpreter.Close()
	if !interpreter.Is(unix.S_IFREG) {
		return pending
	}
	exec.Called, exec.Argv = words[0], slices.Concat(words, []string{exec.Called}, exec.Argv[1:])
	outer, _ := g.judgeFile(caller, p, &interpreter, exec)
	pending.loaded, pending.argv, pending.interpreter = outer.loaded, outer.argv, interpreter.Path
	if outer.verdict.Decision > pending.verdict.Decision {
		pending.verdict = outer.verdict
	}
	return pending
}

// headerSize is as much as the kernel reads to choose how to load a file.
const headerSize = 256

func (g *Gate) judgeFile(caller *resolve.Caller, p *process, file *resolve.File, exec program.Exec) (*pendingExec, []byte) {
	rules, parent := g.policy.Load(), p.program.Load()
	exec.Path, exec.Parent = file.Path, parent.Program
	header := make([]byte, headerSize)
	var err error
	if exec.File, err = caller.Read(file); err == nil {
		defer exec.File.Close()
		n, _ := exec.File.ReadAt(header, 0)
		header = header[:n]
	}
	next := g.identifier.Identify(rules, exec)
	pending := &pendingExec{program: next, loaded: file.ID, argv: exec.Argv}
	// What the tree could have written is no agent, unless the user asked for it by name.
	if !g.tree.recognised.Load() && claude.Is(next) {
		chosen := parent.Program == nil || claude.Launched(next)
		pending.known, next.Fixed = chosen || !rules.Writable(next.Path), next.Fixed || chosen
	}
	next.Agent = g.tree.isAgent(p.pid) || pending.known
	next.Command = !next.Agent && parent.Program != nil && parent.Agent

	read := policy.Action{Op: policy.Read, Program: next, Path: next.Path, Trial: true}
	switch v := &pending.verdict; {
	case err != nil:
		*v = unreadable
	case file.Unnamed && !strings.HasPrefix(file.Path, "/memfd:"):
		*v = unnamed
	case bytes.HasPrefix(header, []byte("\x7fELF\x01")):
		*v = foreignELF
	case parent.depth >= maxChain:
		*v = tooDeep
	case file.Mode&unix.S_ISUID != 0 && file.UID != caller.FileUID() && slices.Contains(approval.Elevators, path.Base(file.Path)):
		*v = noSetuid
	case parent.Program == nil:
		*v = rules.DecideLaunch(next)
	default:
		*v = rules.Decide(policy.Action{Op: policy.Exec, Program: next})
		// Running a file shows it to whoever chose the environment.
		if shown := rules.Decide(read); shown.Decision > v.Decision && !file.Unnamed {
			*v = shown
		}
	}
	return pending, header
}

// shebang returns a script's interpreter and its one optional argument.
func shebang(header []byte) []string {
	line, isScript := bytes.CutPrefix(header, []byte("#!"))
	if end := bytes.IndexAny(line, "\n\x00"); end >= 0 {
		line = line[:end]
	}
	text := strings.Trim(string(line), " \t")
	if !isScript || text == "" {
		return nil
	}
	if gap := strings.IndexAny(text, " \t"); gap >= 0 {
		return []string{text[:gap], strings.TrimLeft(text[gap:], " \t")}
	}
	return []string{text}
}
