// Package logbook opens a log as the settings say, for a session or for one of
// guard's own commands. It may import audit, config and the daemon's link.
package logbook

import (
	"errors"
	"os"
	"time"

	"github.com/google/uuid"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
)

// Log is an open log, and what listens to it.
type Log struct {
	*audit.Writer
	Session audit.Session
	stop    func()
	keeper  *housekeeper
	daemon  *link.Sender // or nil
}

// Open starts a session's log. A session that has an ID already is one that
// several processes write, and is joined.
func Open(stateDir string, settings *config.Settings, s audit.Session) (*Log, error) {
	if err := admit(settings, s.Kind); err != nil {
		return nil, err
	}
	s.Hostname, _ = os.Hostname()
	s.Cwd, _ = os.Getwd()
	keeper := newHousekeeper(stateDir, settings.Log.Storage())
	open := keeper.storage.Join
	if s.ID == "" {
		s.ID, open = uuid.NewString(), keeper.storage.Create
	}
	w, err := open(stateDir, s)
	if err != nil {
		keeper.finish() // on a full disk, pruning may make room for the next try
		return nil, err
	}
	l := &Log{Writer: w, Session: s, keeper: keeper}
	if l.stop, err = l.listenAll(stateDir, settings); err != nil {
		keeper.finish()
		return nil, err
	}
	return l, nil
}

// Close ends the log, and gives its listeners a moment to finish.
func (l *Log) Close(exitCode int, s audit.Summary) error {
	defer l.keeper.finish()
	defer l.stop()
	return l.Writer.Close(exitCode, s)
}

// Desk records what the user did with one of guard's own commands, in the
// session that they have for the day.
func Desk(records ...audit.Record) error {
	audit.WarmUp()
	stateDir, err := config.StateDir()
	if err != nil {
		return err
	}
	settings, err := config.LoadSettings()
	if err != nil {
		return err
	}
	user := config.User()
	host, _ := os.Hostname()
	id := uuid.NewSHA1(uuid.NameSpaceURL, []byte("guard://"+user+"@"+host+stateDir+"?desk="+time.Now().Format(time.DateOnly)))
	l, err := Open(stateDir, &settings, audit.Session{Kind: audit.Desk, ID: id.String(), User: user})
	if err != nil {
		return err
	}
	for i := range records {
		if err := l.Append(&records[i], audit.Synced); err != nil {
			return errors.Join(err, l.Close(0, audit.Summary{}))
		}
	}
	return l.Close(0, audit.Summary{})
}
