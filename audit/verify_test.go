package audit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func stateOf(l Log) string { return filepath.Dir(filepath.Dir(l.Path)) }

// small rotates after a few records.
func small() Storage {
	st := DefaultStorage()
	st.RotateSize = 3000
	return st
}

// fill appends reads of /f/0, /f/1 and so on, in writes of three.
func fill(t tester, w *Writer, n int) {
	t.Helper()
	for i := range n {
		must(t, w.Append(opened(fmt.Sprint("/f/", i), Allow), map[int]Urgency{2: Written}[i%3]))
	}
}

// record writes a whole session.
func record(t tester, st Storage, dir, id string, n int) Log {
	t.Helper()
	w, err := st.Create(dir, Session{ID: id, User: "alice"})
	must(t, err)
	fill(t, w, n)
	must(t, w.Close(0, Summary{}))
	l, err := Find(dir, id)
	must(t, err)
	return l
}

// crash leaves a log as kill -9 does.
func crash(t tester, w *Writer) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	must(t, w.store.file.Close())
	w.store = nil
}

func tidy(t tester, st Storage, dir string) Tidied {
	t.Helper()
	done, err := st.Tidy(dir)
	must(t, err)
	return done
}

func linesOf(t tester, path string) []string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return slices.Collect(strings.Lines(string(data)))
}

func setLines(t tester, path string, lines []string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600))
}

func copyOf(t tester, dir, under string) string {
	t.Helper()
	to, err := os.MkdirTemp(under, "")
	must(t, err)
	must(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

func wantVerdicts(t tester, dir string, want ...Verdict) *Verification {
	t.Helper()
	v, err := Verify(dir, "", "")
	must(t, err)
	if !slices.EqualFunc(v.Sessions, want, func(s Verified, want Verdict) bool { return s.Verdict == want }) || v.Ledger != nil || v.OK() == (slices.Contains(want, Altered) || slices.Contains(want, Lost)) {
		t.Fatal(fmt.Sprintf("got %+v and ledger %v, want %v", v.Sessions, v.Ledger, want))
	}
	return v
}

func wantProblem(t tester, p *Problem, file string, line int, what string) {
	t.Helper()
	if p == nil || filepath.Base(p.File) != filepath.Base(file) || p.Line != line || !strings.Contains(p.What, what) {
		t.Fatal(fmt.Sprintf("got %v, want %s:%d: %s", p, file, line, what))
	}
}

func TestVerifyNamesTheFirstBadLine(t *testing.T) {
	dir, scratch := t.TempDir(), t.TempDir()
	l := record(t, small(), dir, "a", 40)
	if v := wantVerdicts(t, dir, Intact); v.Sessions[0].Records != 42 || l.parts < 3 {
		t.Fatalf("%+v in %d parts", v.Sessions, l.parts)
	}
	rapid.Check(t, func(t *rapid.T) {
		dir := copyOf(t, dir, scratch)
		part := rapid.IntRange(1, l.parts).Draw(t, "part")
		path := partPath(filepath.Join(dir, logDir, l.Name()), part)
		lines := linesOf(t, path)
		at := rapid.IntRange(0, len(lines)-1).Draw(t, "line")
		wantPath, wantLine := path, at+1
		lost := func() { // what is missing at a file's end shows at the start of the next
			if at == len(lines) && part < l.parts {
				wantPath, wantLine = partPath(l.base, part+1), 1
			}
		}
		switch rapid.SampledFrom([]string{"edit", "remove", "insert", "repeat", "swap", "cut"}).Draw(t, "change") {
		case "edit":
			line := []byte(lines[at])
			i := rapid.IntRange(0, len(line)-2).Draw(t, "byte")
			if bytes.HasSuffix(line[:i], []byte(`"format":`)) {
				t.Skip("a newer format is an error")
			}
			line[i] ^= byte(rapid.SampledFrom([]int{1, 2, 4, 0x80}).Draw(t, "bit"))
			if _, _, sig := splitSeal(line[:len(line)-1]); sig != nil && i >= len(line)-3-sigSize {
				wantLine = -1 // a wrong signature names its whole write
			}
			lines[at] = string(line)
		case "remove":
			lines = slices.Delete(lines, at, at+1)
			lost()
		case "insert":
			lines = slices.Insert(lines, at, `{"timestamp":"2027-01-02T09:00:00.000Z","event":"read"}`+"\n")
		case "repeat":
			lines, wantLine = slices.Insert(lines, at, lines[at]), at+2
		case "swap":
			if at == len(lines)-1 {
				t.Skip()
			}
			lines[at], lines[at+1] = lines[at+1], lines[at]
		case "cut":
			lines = lines[:at]
			lost()
		}
		setLines(t, path, lines)
		p := wantVerdicts(t, dir, Altered).Sessions[0].Problem
		if wantLine < 0 {
			wantProblem(t, p, path, min(p.Line, at+1), fmt.Sprint("signature on line ", at+1))
		} else {
			wantProblem(t, p, wantPath, wantLine, "")
		}
	})
}

// rechain makes the hashes fit again, as a forger without the key can.
func rechain(lines []string) []string {
	var c chain
	for i, line := range lines {
		body, hash, sig := splitSeal([]byte(strings.TrimSuffix(line, "\n")))
		c.take(body)
		c.sig = string(sig)
		lines[i] = strings.Replace(line, hashField+string(hash), hashField+c.hash.String()[:len(hash)], 1)
	}
	return lines
}

func TestFittingHashesFoolNoSignature(t *testing.T) {
	dir := t.TempDir()
	l := record(t, DefaultStorage(), dir, "a", 3000)
	lines := linesOf(t, l.Path)
	lines[1502] = strings.Replace(lines[1502], "/f/", "/g/", 1)
	setLines(t, l.Path, rechain(lines))
	wantProblem(t, wantVerdicts(t, dir, Altered).Sessions[0].Problem, l.Path, 1502, "signature on line 1504")
}

func TestMissingFiles(t *testing.T) {
	dir := t.TempDir()
	l := record(t, small(), dir, "a", 40)
	for part := 1; part <= l.parts; part++ {
		dir := copyOf(t, dir, t.TempDir())
		must(t, os.Remove(partPath(filepath.Join(dir, logDir, l.Name()), part)))
		p := wantVerdicts(t, dir, Altered).Sessions[0].Problem
		if part == l.parts {
			before := partPath(l.base, part-1)
			wantProblem(t, p, before, len(linesOf(t, before))+1, "next file is missing")
			continue
		}
		wantProblem(t, p, partPath(l.base, part), 0, "missing")
		var errs []error
		var last *Entry
		for e, err := range (&Search{StateDir: dir}).Entries() {
			if last = e; err != nil {
				errs = append(errs, err)
			}
		}
		if len(errs) != 1 || !errors.Is(errs[0], errMissing) || last.Seq != 42 {
			t.Errorf("without part %d: %v, and then %+v", part, errs, last)
		}
	}
}

func TestMissingSessions(t *testing.T) {
	original := t.TempDir()
	var names []string
	for _, id := range []string{"a", "b", "c"} {
		names = append(names, filepath.Base(record(t, DefaultStorage(), original, id, 3).Path))
	}
	without := func(i int) (dir, ledger string) {
		dir = copyOf(t, original, t.TempDir())
		must(t, os.Remove(filepath.Join(dir, logDir, names[i])))
		return dir, filepath.Join(dir, logDir, ledgerFile)
	}
	for i := range names {
		dir, _ := without(i)
		want := []Verdict{Intact, Intact, Intact}
		want[i] = Altered
		wantProblem(t, wantVerdicts(t, dir, want...).Sessions[i].Problem, names[i], 0, "session is missing")
	}
	for name, hide := range map[string]func(ledger string){
		"cut":     func(ledger string) { setLines(t, ledger, linesOf(t, ledger)[:5]) },
		"emptied": func(ledger string) { setLines(t, ledger, nil) },
		"removed": func(ledger string) { must(t, os.Remove(ledger)) },
		"cut, with a head to fit": func(ledger string) {
			lines := linesOf(t, ledger)[:5]
			_, hash, sig := splitSeal([]byte(strings.TrimSpace(lines[4])))
			end := tip{int64(len(strings.Join(lines, ""))), chain{seq: 4, sig: string(sig)}}
			end.hash = parseDigest(string(hash))
			lines[0] = fmt.Sprintf("%-511s\n", string(end.encode())+proofField+end.sig+sealEnd)
			setLines(t, ledger, lines)
		},
	} {
		dir, ledger := without(2)
		hide(ledger)
		for _, step := range []func(){
			func() {},
			func() { record(t, DefaultStorage(), dir, "later", 1) },
			func() { tidy(t, DefaultStorage(), dir) },
		} {
			step()
			if v, err := Verify(dir, "", ""); err != nil || v.OK() || v.Ledger == nil {
				t.Errorf("ledger %s: %+v, %v", name, v, err)
			}
		}
	}
}

func TestCrashIsNotTampering(t *testing.T) {
	dir := t.TempDir()
	w, err := Create(dir, Session{ID: "a"})
	must(t, err)
	must(t, w.Append(opened("/secret", Deny), Synced))
	fill(t, w, 3)
	wantVerdicts(t, dir, Intact)
	crash(t, w)
	wantVerdicts(t, dir, Intact)

	lines := linesOf(t, w.Path())
	setLines(t, w.Path(), append(slices.Clone(lines[:4]), lines[4][:50]))
	if s := wantVerdicts(t, dir, Torn).Sessions[0]; s.Records != 2 || !strings.Contains(s.Note, "2 whole records were not signed") {
		t.Errorf("%+v", s)
	}
	setLines(t, w.Path(), []string{lines[0], lines[1][:50]})
	wantProblem(t, wantVerdicts(t, dir, Altered).Sessions[0].Problem, w.Path(), 2, "cut off")
	setLines(t, w.Path(), rechain(append(slices.Clone(lines), strings.Replace(lines[2], `"seq":3`, `"seq":6`, 1))))
	wantProblem(t, wantVerdicts(t, dir, Altered).Sessions[0].Problem, w.Path(), 7, "no signature")

	// Housekeeping notes where it ended.
	setLines(t, w.Path(), lines)
	tidy(t, Storage{}, dir)
	setLines(t, w.Path(), lines[:2])
	wantProblem(t, wantVerdicts(t, dir, Altered).Sessions[0].Problem, w.Path(), 3, "3 records were cut off")
}

func TestTextAfterTheEndIsNoCrash(t *testing.T) {
	dir := t.TempDir()
	l := record(t, DefaultStorage(), dir, "a", 1)
	setLines(t, l.Path, append(linesOf(t, l.Path), `{"timest`))
	wantProblem(t, wantVerdicts(t, dir, Altered).Sessions[0].Problem, l.Path, 4, "after the session's end")
}

func TestStrippedSealsDoNotPassAsUnsealed(t *testing.T) {
	dir := t.TempDir()
	record(t, Storage{}, dir, "a", 3)
	l := record(t, DefaultStorage(), dir, "b", 3)
	key := wantVerdicts(t, dir, Unsealed, Intact).Key
	seals := regexp.MustCompile(`,"(key|seq)":.*\}`)
	setLines(t, l.Path, []string{seals.ReplaceAllString(strings.Join(linesOf(t, l.Path), ""), "}")})
	wantProblem(t, wantVerdicts(t, dir, Unsealed, Altered).Sessions[1].Problem, l.Path, 1, "no seal")

	for _, remove := range []string{filepath.Join(logDir, ledgerFile), keyFile} {
		must(t, os.Remove(filepath.Join(dir, remove)))
		for _, place := range []string{dir, l.Path} {
			for _, key := range []PublicKey{"", key} {
				if v, err := Verify(place, "", key); err != nil || v.OK() {
					t.Errorf("%s without %s: %+v, %v", place, remove, v, err)
				}
			}
		}
	}
}

func TestCopyVerifiesFromThePublicKey(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	record(t, small(), dir, "a", 40)
	lone := record(t, DefaultStorage(), dir, "b", 3)
	renamed := filepath.Join(t.TempDir(), "evidence.txt")
	setLines(t, renamed, linesOf(t, lone.Path))
	tidy(t, small(), dir)
	record(t, small(), other, "c", 1)
	key, otherKey := wantVerdicts(t, dir, Intact, Intact).Key, wantVerdicts(t, other, Intact).Key

	copied := copyOf(t, filepath.Join(dir, logDir), t.TempDir())
	for place, sessions := range map[string]int{copied: 2, filepath.Join(copied, filepath.Base(lone.Path)+packedSuffix): 1, renamed: 1} {
		if v, err := Verify(place, "", key); err != nil || !v.OK() || len(v.Sessions) != sessions || v.Sessions[0].Verdict != Intact {
			t.Errorf("%s: %+v, %v", place, v, err)
		}
		if v, err := Verify(place, "", otherKey); err != nil || v.OK() {
			t.Errorf("%s, with another key: %+v, %v", place, v, err)
		}
		if _, err := Verify(place, "", ""); !errors.Is(err, ErrNoKey) {
			t.Errorf("%s, with no key: %v", place, err)
		}
	}
	setLines(t, renamed, linesOf(t, renamed)[:4])
	v, err := Verify(renamed, "", key)
	must(t, err)
	wantProblem(t, v.Sessions[0].Problem, renamed, 5, "no end")
}

func TestIndexHidesNothing(t *testing.T) {
	dir := t.TempDir()
	l := record(t, DefaultStorage(), dir, "a", 10)
	tidy(t, DefaultStorage(), dir)
	found := func() int {
		return len(collect(t, (&Search{StateDir: dir, Filter: Filter{Paths: []string{"/f/7"}}}).Entries()))
	}
	p, err := l.open(1)
	must(t, err)
	x, data := p.index(), p.read(0, p.size)
	must(t, p.Close())
	text := slices.Clip(data[:len(data)-len(x.frame)])

	must(t, os.WriteFile(p.Name(), text, 0o600))
	if wantVerdicts(t, dir, Intact); found() != 1 {
		t.Error("with no index the record is not found")
	}
	clear(x.filter)
	must(t, os.WriteFile(p.Name(), append(text, x.frame...), 0o600))
	if found() != 0 {
		t.Error("the index is not used")
	}
	wantProblem(t, wantVerdicts(t, dir, Altered).Sessions[0].Problem, p.Name(), 0, "index")
	must(t, os.WriteFile(p.Name(), text[:len(text)-9], 0o600))
	wantVerdicts(t, dir, Altered)
}

// FuzzVerify checks that no other bytes pass for a session or its ledger.
func FuzzVerify(f *testing.F) {
	dir := f.TempDir()
	l := record(f, DefaultStorage(), dir, "a", 4)
	f.Add(false, uint16(700), uint16(0), []byte("x"))
	f.Add(true, uint16(512), uint16(300), []byte{})
	f.Fuzz(func(t *testing.T, inLedger bool, at, cut uint16, insert []byte) {
		path := map[bool]string{false: l.Path, true: filepath.Join(dir, logDir, ledgerFile)}[inLedger]
		good, err := os.ReadFile(path)
		must(t, err)
		from := min(int(at), len(good))
		bad := slices.Concat(good[:from], insert, good[min(from+int(cut), len(good)):])
		must(t, os.WriteFile(path, bad, 0o600))
		defer func() { must(t, os.WriteFile(path, good, 0o600)) }()
		v, err := Verify(dir, "", "")
		same := bytes.Equal(bad, good)
		if inLedger { // but for the head's padding, and what a crash leaves after the end
			same = len(bad) > headSize && bytes.HasPrefix(bad, bytes.TrimSpace(good[:headSize])) && bytes.HasPrefix(bad[headSize:], good[headSize:])
		}
		if err == nil && v.OK() && !same {
			t.Fatalf("this passed:\n%s", bad)
		}
	})
}

func TestVerifyTellsWhatAPowerCutCanTake(t *testing.T) {
	dir := t.TempDir()
	w, err := Create(dir, Session{ID: "a"})
	must(t, err)
	must(t, w.Append(opened("/f", Deny), Synced))
	fill(t, w, 3)
	must(t, w.Close(0, Summary{}))
	unsynced := record(t, DefaultStorage(), dir, "b", 1)
	must(t, os.Remove(unsynced.Path))
	lines, thisBoot := linesOf(t, w.Path()), bootID
	defer func() { bootID = thisBoot }()
	setLines(t, w.Path(), lines[:2])
	wantVerdicts(t, dir, Altered, Altered)

	bootID = func() string { return "next" }
	wantVerdicts(t, dir, Lost, Lost)
	setLines(t, w.Path(), append(slices.Clone(lines[:3]), strings.Repeat("\x00", 500)))
	wantVerdicts(t, dir, Lost, Lost)
	setLines(t, w.Path(), lines[:1]) // the refusal was synced
	wantVerdicts(t, dir, Altered, Lost)
	setLines(t, w.Path(), []string{lines[0], strings.Replace(lines[1], "/f", "/g", 1)})
	wantVerdicts(t, dir, Altered, Lost)

	// The boot went on for long enough to write everything back.
	key, err := readKey(dir)
	must(t, err)
	must(t, addNotes(LogDir(dir), key, note{Time: time.Now().Add(time.Hour), Kind: "later", Boot: thisBoot()}))
	setLines(t, w.Path(), lines[:2])
	wantVerdicts(t, dir, Altered, Altered)
}
