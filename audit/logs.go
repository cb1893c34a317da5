package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Last names the session that began most recently, of those that ran something.
// From a user it means their workspace's: see Latest.
const Last = "last"

// A log is named for when its session began and for its id, so that listing
// the directory orders and finds sessions without opening any:
//
//	START_ID.jsonl  START_ID.part0002.jsonl  …  each with .zst once compressed
const (
	logDir       = "log"
	nameLayout   = "20060102T150405.000000Z"
	partMark     = ".part"
	nameSuffix   = ".jsonl"
	packedSuffix = ".zst"
	mostParts    = 999_999
)

func logName(start time.Time, id string) string { return start.UTC().Format(nameLayout) + "_" + id }

func partPath(base string, part int) string {
	if part == 1 {
		return base + nameSuffix
	}
	return fmt.Sprintf("%s%s%04d%s", base, partMark, part, nameSuffix)
}

func isID(id string) bool {
	for i := range len(id) {
		if !isAlphanumeric(id[i]) && (i == 0 || strings.IndexByte("-_.:", id[i]) < 0) {
			return false
		}
	}
	return id != "" && len(id) <= 100 && !strings.Contains(id, partMark)
}

// Log is the files of one session.
type Log struct {
	Path, ID string // Path is the first file, as it was when listed
	Start    time.Time

	base  string // the files' path, up to the part; empty for a file that was renamed
	parts int    // the highest that was listed
}

// Name is what the log's files begin with. Unlike an id, which a shared session
// has again if it goes on after being pruned, it is never used twice.
func (l Log) Name() string { return filepath.Base(cmp.Or(l.base, l.Path)) }

// parseLog reads the name of a log's file.
func parseLog(dir, file string) (l Log, ok bool) {
	plain := strings.TrimSuffix(file, packedSuffix)
	name, ok := strings.CutSuffix(plain, nameSuffix)
	l.parts = 1
	if before, digits, found := strings.Cut(name, partMark); found {
		if n, _ := strconv.Atoi(digits); n > 1 && n <= mostParts && partPath(before, n) == plain {
			name, l.parts = before, n
		}
	}
	stamp, id, _ := strings.Cut(name, "_")
	start, err := time.Parse(nameLayout, stamp)
	l.ID, l.Start, l.base = id, start, filepath.Join(dir, name)
	if l.Path = l.base + nameSuffix; l.parts == 1 {
		l.Path += file[len(plain):]
	}
	return l, ok && err == nil && id != ""
}

// locate takes a state directory, its log directory or one of the files in that.
func locate(place string) (dir, file string) {
	if stat, err := os.Stat(place); err == nil && !stat.IsDir() {
		return filepath.Dir(place), filepath.Base(place)
	}
	if stat, err := os.Stat(filepath.Join(place, logDir)); err == nil && stat.IsDir() {
		return filepath.Join(place, logDir), ""
	}
	return place, ""
}

// Logs lists the sessions in a state directory, oldest first. Here and wherever
// logs are read, its log directory or one file of a log will do as well.
func Logs(stateDir string) ([]Log, error) {
	dir, only := locate(stateDir)
	named, ok := parseLog(dir, only)
	if only != "" && !ok {
		return renamedLog(stateDir)
	}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the sessions: %w", err)
	}
	var logs []Log
	at := map[string]int{}
	for _, file := range files {
		l, ok := parseLog(dir, file.Name())
		if !ok || only != "" && l.base != named.base {
			continue
		}
		if i, known := at[l.base]; known {
			logs[i].parts = max(logs[i].parts, l.parts)
		} else {
			at[l.base], logs = len(logs), append(logs, l)
		}
	}
	return logs, nil
}

// renamedLog takes a file for what its first line says.
func renamedLog(path string) ([]Log, error) {
	l := Log{Path: path}
	first, err := l.firstLine()
	if err != nil {
		return nil, err
	}
	if first.SessionID == "" {
		return nil, fmt.Errorf("%s is not a log of guard's; give a state directory, its log directory or a file in that", path)
	}
	l.ID, l.Start = first.SessionID, first.time
	return []Log{l}, nil
}

// NoSessions is the error for a state directory that has no logs.
func NoSessions(stateDir string) error {
	return fmt.Errorf("no sessions in %s; start one with: guard run -- PROGRAM", stateDir)
}

// Select returns the session that Find does or, for no name, all of them.
func Select(stateDir, name string) ([]Log, error) {
	if name == "" {
		return Logs(stateDir)
	}
	l, err := Find(stateDir, name)
	if err != nil {
		return nil, err
	}
	return []Log{l}, nil
}

// Find returns the session with an id, a unique prefix of one, or Last.
func Find(stateDir, name string) (Log, error) {
	logs, err := Logs(stateDir)
	if err != nil {
		return Log{}, err
	}
	return find(logs, stateDir, name)
}

func find(logs []Log, stateDir, name string) (Log, error) {
	if len(logs) == 0 {
		return Log{}, NoSessions(stateDir)
	}
	if name == Last {
		for _, l := range slices.Backward(logs) {
			if l.Kind() != Desk {
				return l, nil
			}
		}
		return Log{}, NoSessions(stateDir)
	}
	logs = slices.DeleteFunc(logs, func(l Log) bool { return !strings.HasPrefix(l.ID, name) })
	switch len(logs) {
	case 0:
		return Log{}, fmt.Errorf("no session %q in %s; list them with: guard sessions", name, stateDir)
	case 1:
		return logs[0], nil
	}
	for _, l := range slices.Backward(logs) {
		if l.ID == name {
			return l, nil
		}
	}
	return Log{}, fmt.Errorf("%d sessions begin with %q, such as %s and %s; give more of the id", len(logs), name, logs[0].ID, logs[1].ID)
}
