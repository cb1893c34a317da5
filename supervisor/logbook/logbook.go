// Package logbook opens a log as the settings say, for a session or for one of
// guard's own commands. It may import audit and config.
package logbook

import (
	"os"

	"github.com/google/uuid"

	"guard/audit"
	"guard/supervisor/config"
)

// Log is an open log, and what listens to it.
type Log struct {
	*audit.Writer
	Session audit.Session
	stop    func()
}

// Open starts a session's log. A session that has an ID already is one that
// several processes write, and is joined.
func Open(stateDir string, settings *config.Settings, s audit.Session) (*Log, error) {
	s.Hostname, _ = os.Hostname()
	s.Cwd, _ = os.Getwd()
	if s.ID == "" {
		s.ID = uuid.NewString()
	}
	w, err := audit.Create(stateDir, s)
	if err != nil {
		return nil, err
	}
	l := &Log{Writer: w, Session: s}
	l.stop = listen(l, stateDir, settings)
	return l, nil
}

// Close ends the log, and gives its listeners a moment to finish.
func (l *Log) Close(exitCode int, s audit.Summary) error {
	defer l.stop()
	return l.Writer.Close(exitCode, s)
}

// Desk records what the user did with one of guard's own commands.
func Desk(records ...audit.Record) error {
	stateDir, err := config.StateDir()
	if err != nil {
		return err
	}
	settings, err := config.LoadSettings()
	if err != nil {
		return err
	}
	l, err := Open(stateDir, &settings, audit.Session{Kind: audit.Desk, User: config.User()})
	if err != nil {
		return err
	}
	for i := range records {
		if err := l.Append(&records[i], audit.Synced); err != nil {
			return err
		}
	}
	return l.Close(0, audit.Summary{})
}
