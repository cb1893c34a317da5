package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Verdict is what verifying a session found.
type Verdict string

// The verdicts.
const (
	Intact   Verdict = "intact"
	Torn     Verdict = "torn"     // intact, but for a last write that a crash cut short
	Pruned   Verdict = "pruned"   // removed by retention
	Unsealed Verdict = "unsealed" // it has no seals, so nothing can be said of it
	// Lost lacks just what a power cut would take, as would a log that was cut to look
	// like one, or is a copy that lacks what there was no room for.
	Lost    Verdict = "lost"
	Altered Verdict = "altered"
)

// Verification is the result of Verify.
type Verification struct {
	Key PublicKey // empty if nothing is sealed
	// Ledger is what is wrong with the list of sessions, if anything is.
	Ledger *Problem
	// HasLedger says that a ledger was read. Without one, a missing session does
	// not show, and an unsealed one may have been stripped of its seals.
	HasLedger bool
	Sessions  []Verified // oldest first
}

// Verified is the result for one session.
type Verified struct {
	ID      string
	Start   time.Time
	Verdict Verdict
	Records uint64   // how many are proven, from the first on
	Bytes   int64    // how much was read, uncompressed
	Problem *Problem // the first bad place, if it is Altered
	Note    string   // more on any other verdict, or empty

	proven chain
}

// OK reports whether nothing was altered or lost, as far as there are seals, and no seal was removed.
func (v *Verification) OK() bool {
	return v.Ledger == nil && !slices.ContainsFunc(v.Sessions, func(s Verified) bool {
		return s.Verdict == Altered || s.Verdict == Lost || s.Verdict == Unsealed && !v.HasLedger
	})
}

// ErrNoKey says that a log is sealed, and the key to check it with is unknown.
// The key that a log names is no proof: a forger would name their own.
var ErrNoKey = errors.New("the log is sealed, and its public key is not here; give --key, as guard verify --print-key prints it on the machine that wrote the log")

// Verify checks one session, named as for Find, or for no name all. With no key
// it takes that of the state directory. An error means that it could not tell.
func Verify(stateDir, session string, key PublicKey) (*Verification, error) {
	if session == "" {
		return verifyChosen(stateDir, key, nil)
	}
	return verifyChosen(stateDir, key, func(logs []Log) ([]Log, error) {
		l, err := find(logs, stateDir, session)
		return []Log{l}, err
	})
}

// VerifyLatest checks the session that Last means in a directory, and those that
// are Unplaced: else removing a log would pass the one before it off as the last.
func VerifyLatest(stateDir, dir string, key PublicKey) (v *Verification, last Latest, err error) {
	v, err = verifyChosen(stateDir, key, func(logs []Log) (_ []Log, err error) {
		last, err = latest(logs, stateDir, dir)
		return slices.DeleteFunc(logs, func(l Log) bool { return l.ID != last.ID && !slices.Contains(last.Unplaced, l.ID) }), err
	})
	return v, last, err
}

func verifyChosen(stateDir string, key PublicKey, choose func([]Log) ([]Log, error)) (*Verification, error) {
	logs, err := Logs(stateDir)
	if err != nil {
		return nil, err
	}
	dir, only := locate(stateDir)
	if key == "" {
		for _, place := range []string{stateDir, filepath.Join(dir, "..")} {
			if key, err = OwnKey(place); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) {
				break
			}
			err = nil
		}
		if err != nil {
			return nil, err
		}
	}
	v := &Verification{Key: key}
	// A renamed file cannot be looked up in a ledger, and stands alone.
	book, err := loadLedger(dir, key)
	if only != "" && (len(logs) == 0 || logs[0].base == "") {
		book, err = nil, nil
	}
	if err != nil {
		return nil, err
	}
	if v.HasLedger = book != nil; v.HasLedger {
		if v.Ledger = book.problem(); only == "" {
			logs = book.complete(logs)
		}
	} else if key != "" && only == "" {
		v.Ledger = &Problem{File: filepath.Join(dir, ledgerFile), What: "the ledger is missing, so sessions may be too; to check one session without it, give its file"}
	}
	if len(logs) == 0 && v.Ledger == nil {
		return nil, NoSessions(stateDir)
	}
	if choose != nil {
		if logs, err = choose(logs); err != nil {
			return nil, err
		}
	}

	v.Sessions = make([]Verified, len(logs))
	errs := make([]error, len(logs))
	inParallel(len(logs), func(i int) { v.Sessions[i], errs[i] = verifyLog(logs[i], key, book) })
	// A session can begin or be pruned between the reading of the ledger and its own.
	if book != nil && !v.OK() {
		newer, err := loadLedger(dir, key)
		for i, l := range logs {
			if err == nil && newer != nil && (errs[i] != nil || v.Sessions[i].Verdict == Altered) && newer.sessions[l.Name()].Kind != book.sessions[l.Name()].Kind {
				v.Sessions[i], errs[i] = verifyLog(l, key, newer)
			}
		}
	}
	if book != nil {
		v.Sessions = book.markGaps(v.Sessions, choose == nil && only == "")
	}
	return v, cmp.Or(errs...)
}

func inParallel(n int, do func(int)) {
	jobs := make(chan int)
	var workers sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0), 4) { // each may hold an index in the making
		workers.Go(func() {
			for i := range jobs {
				do(i)
			}
		})
	}
	for i := range n {
		jobs <- i
	}
	close(jobs)
	workers.Wait()
}

// loadLedger returns nil where there is none.
func loadLedger(dir string, key PublicKey) (*ledger, error) {
	p, err := openPart(filepath.Join(dir, ledgerFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = p.Close() }()
	if key == "" {
		return nil, ErrNoKey
	}
	return readLedger(p.File, key)
}

// complete adds the sessions that the ledger has and the directory has not.
func (l *ledger) complete(logs []Log) []Log {
	listed := map[string]bool{}
	for _, log := range logs {
		listed[log.Name()] = true
	}
	for name := range l.sessions {
		if log, ok := parseLog(filepath.Dir(l.path), name+nameSuffix); ok && !listed[name] {
			logs = append(logs, log)
		}
	}
	slices.SortFunc(logs, func(a, b Log) int { return cmp.Compare(a.base, b.base) })
	return logs
}

// verifier checks one session.
type verifier struct {
	checker
	log    Log
	ledger *ledger // nil if there is none
	note   note    // the ledger's last on the session, if it has one

	unsealed bool
	bytes    int64
	// These describe the last line, and what follows it.
	file    string
	line    int
	ended   bool
	torn    bool
	live    bool
	aligned bool // the file ends where a page does, as a write that was killed would
	first   diskLine
}

const afterPowerCut = ", as after a power cut: that was not synced, and its boot ended soon after"

func verifyLog(l Log, key PublicKey, book *ledger) (Verified, error) {
	v := &verifier{checker: checker{key: key, purpose: forSession}, log: l, ledger: book, file: l.Path}
	if book != nil {
		v.note = book.sessions[l.Name()]
	}
	result := Verified{ID: l.ID, Start: l.Start}
	if !l.has(1) && l.lastPart() == 1 {
		switch {
		case v.note.Kind == pruned:
			result.Verdict, result.Note = Pruned, fmt.Sprintf("on %s: %s", v.note.Time.Format(time.DateOnly), v.note.Reason)
		case book.powerCutExplains(v.note, 0):
			result.Verdict, result.Note = Lost, "the session is missing"+afterPowerCut
		default:
			result.Verdict, result.Problem = Altered, &Problem{File: l.Path, What: "the session is missing, and retention did not remove it"}
		}
		return result, nil
	}
	var problem *Problem
	var err error
	for n, last := 1, l.lastPart(); n <= last && problem == nil && err == nil; n++ {
		problem, err = v.readPart(n)
	}
	if problem = v.checker.first(problem); problem == nil {
		result.Verdict, result.Note, problem = v.conclude()
	}
	if problem != nil {
		result.Verdict, result.Problem = Altered, problem
	}
	result.Records, result.Bytes, result.proven = v.proven.seq, v.bytes, v.proven.chain
	return result, err
}

func (v *verifier) readPart(n int) (*Problem, error) {
	if v.torn && !v.live {
		return &Problem{v.file, v.line + 1, "this line is cut short, and more files follow"}, nil
	}
	p, err := v.log.open(n)
	if errors.Is(err, fs.ErrNotExist) {
		return &Problem{File: v.log.paths(n)[0], What: errMissing.Error()}, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = p.Close() }()
	v.file, v.line, v.live = p.Name(), 0, p.live()
	p.size = sizeOf(p.File)
	lines, err := p.lines(0)
	if err != nil {
		return nil, readError(v.file, err)
	}
	stored, made, before := p.index(), newIndexer(), v.bytes
	for lines.Scan() {
		line := lines.Bytes()
		v.line, v.bytes = v.line+1, v.bytes+int64(len(line))+1
		if stored != nil {
			made.add(line)
		}
		if n == 1 && v.line == 1 {
			if problem, err := v.begin(line); problem != nil || err != nil {
				return problem, err
			}
		}
		if problem := v.take(line); problem != nil {
			return problem, nil
		}
	}
	if _, ofDisk := errors.AsType[*fs.PathError](lines.Err()); ofDisk {
		return nil, lines.Err()
	} else if lines.Err() != nil {
		return &Problem{v.file, v.line + 1, "the file cannot be read from here on: " + lines.Err().Error()}, nil
	}
	v.torn, v.aligned = lines.torn > 0, (v.bytes-before)%4096 == 0
	if stored != nil && !bytes.Equal(stored.frame, made.frame()) {
		return &Problem{File: v.file, What: "its index does not fit its records, and could hide some from a search"}, nil
	}
	return nil, nil
}

func (v *verifier) begin(line []byte) (*Problem, error) {
	_, hash, _ := splitSeal(line)
	readable := v.first.decode(line) == nil
	if err := checkFormat(v.file, line); err != nil {
		return nil, err
	}
	if v.unsealed = hash == nil && v.first.Key == "" && v.note.Kind == ""; v.unsealed {
		return nil, nil
	}
	switch {
	case v.key == "":
		return nil, ErrNoKey
	case !readable || v.first.Event != SessionStart || hash == nil:
		return nil, nil // the chain says what is wrong
	case v.first.Key != v.key:
		return &Problem{v.file, 1, fmt.Sprintf("the session is sealed with another key, %s", v.first.Key)}, nil
	case v.first.SessionID != v.log.ID:
		return &Problem{v.file, 1, "the file holds another session than its name says"}, nil
	}
	return nil, nil
}

func (v *verifier) take(line []byte) *Problem {
	if v.unsealed {
		if _, hash, _ := splitSeal(line); hash != nil {
			return &Problem{v.log.Path, 1, fmt.Sprintf("this line has no seal, and line %d has one: seals were removed", v.line)}
		}
		return nil
	}
	if problem := v.check(v.file, v.line, line); problem != nil {
		return problem
	}
	if v.seq == v.note.Records && v.hash.String() != v.note.Reached {
		return &Problem{v.file, v.line, "the records up to here are not those that the ledger names"}
	}
	v.ended = v.sig != "" && bytes.Contains(line, []byte(`,"event":"`+SessionEnd+`",`))
	return nil
}

// conclude judges the end of a session whose lines are all good.
func (v *verifier) conclude() (verdict Verdict, note string, problem *Problem) {
	altered := func(line int, what string) (Verdict, string, *Problem) {
		return Altered, "", &Problem{v.file, line, what}
	}
	unsigned := v.seq - max(min(v.seq, 1), v.proven.seq) // the ledger vouches for the first line
	switch {
	case v.seq < v.note.Records && v.ledger.powerCutExplains(v.note, v.seq-unsigned):
		return Lost, fmt.Sprintf("%d of its %d records are proven, and the rest are missing or unsigned", v.proven.seq, v.note.Records) + afterPowerCut, nil
	case v.seq < v.note.Records:
		return altered(v.line+1, fmt.Sprintf("the last %s cut off, or the next file is missing", counted(v.note.Records-v.seq, "record")))
	case v.unsealed && v.ledger == nil:
		return Unsealed, "with no ledger, nothing shows that it never had seals", nil
	case v.unsealed:
		return Unsealed, "written by an earlier guard, or with sealing off", nil
	case v.seq <= 1 && v.note.Kind == "":
		return Unsealed, "nothing has run in it", nil
	case v.ledger != nil && v.ledger.problem() == nil && v.note.Kind == "":
		return Altered, "", &Problem{v.log.Path, 1, "the ledger does not have this session: one of them was replaced"}
	case v.ended && v.torn:
		return altered(v.line+1, "there is text after the session's end")
	case v.ended:
		return Intact, "", nil
	case v.live:
		return Intact, "running", nil
	case v.ledger == nil:
		return altered(v.line+1, "the session has no end here, and no ledger shows that nothing was cut off")
	case unsigned > 0 && !v.torn && !v.aligned:
		return altered(v.line+1, "the last write has no signature: its end was cut off, or records were added")
	case unsigned > 0:
		return Torn, fmt.Sprintf("a crash cut the last write short, at %s:%d; the %s not signed", filepath.Base(v.file), v.line+1, counted(unsigned, "whole record")), nil
	case v.torn:
		return Torn, fmt.Sprintf("a crash cut the last line short, at %s:%d", filepath.Base(v.file), v.line+1), nil
	case v.first.Shared:
		return Intact, "", nil
	}
	return Intact, "it has no end: guard was killed, or it was copied while running", nil
}
