package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Last names the session that began most recently.
const Last = "last"

// Log is the file of one session.
type Log struct {
	Path, ID string
	Start    time.Time
}

// Logs lists the sessions in a state directory, oldest first.
func Logs(stateDir string) ([]Log, error) {
	dir := filepath.Join(stateDir, logDir)
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the sessions: %w", err)
	}
	var logs []Log
	for _, file := range files {
		name, isLog := strings.CutSuffix(file.Name(), nameSuffix)
		stamp, id, _ := strings.Cut(name, "_")
		if start, err := time.Parse(nameLayout, stamp); isLog && err == nil && id != "" {
			logs = append(logs, Log{filepath.Join(dir, file.Name()), id, start})
		}
	}
	return logs, nil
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
	if len(logs) == 0 {
		return Log{}, NoSessions(stateDir)
	}
	if name == Last {
		return logs[len(logs)-1], nil
	}
	logs = slices.DeleteFunc(logs, func(l Log) bool { return !strings.HasPrefix(l.ID, name) })
	switch len(logs) {
	case 0:
		return Log{}, fmt.Errorf("no session %q in %s; list them with: guard sessions", name, stateDir)
	case 1:
		return logs[0], nil
	}
	if i := slices.IndexFunc(logs, func(l Log) bool { return l.ID == name }); i >= 0 {
		return logs[i], nil
	}
	return Log{}, fmt.Errorf("%d sessions begin with %q, such as %s and %s; give more of the id", len(logs), name, logs[0].ID, logs[1].ID)
}
