package audit

import (
	"os"
	"path/filepath"
	"slices"
)

// Latest is what Last means to someone who stands in a directory: the newest
// session of the innermost workspace that holds it or, if none does, of all.
type Latest struct {
	Session
	// Here says that the session is the directory's own.
	Here bool
	// Unplaced are the ids of newer sessions that may be the directory's too, as
	// their first record cannot be read.
	Unplaced []string
}

// reach returns the part of dir that is the session's own, or "". A session with
// no workspace has only the directory that it began in: that is usually the home,
// which holds every project.
func (s *Session) reach(dir string) string {
	if isWithin(dir, s.Workspace) {
		return s.Workspace
	}
	if s.Workspace == "" && filepath.IsAbs(s.Cwd) {
		if resolved, _ := filepath.EvalSymlinks(s.Cwd); s.Cwd == dir || resolved == dir {
			return dir
		}
	}
	return ""
}

// Latest implements Source.
func (d Dir) Latest(dir string) (Latest, error) {
	logs, err := Logs(string(d))
	if err != nil {
		return Latest{}, err
	}
	return latest(logs, string(d), dir)
}

func latest(logs []Log, stateDir, dir string) (Latest, error) {
	var found Latest
	var innermost string
	var unplaced []string
	for _, l := range slices.Backward(logs) {
		s := Session{ID: l.ID}
		if first, err := l.firstLine(); err == nil && first.Event == SessionStart {
			s = first.session(l.ID)
		} else if stat, err := os.Stat(l.Path); err != nil || stat.Size() > 0 { // a log is empty as it begins
			unplaced = append(unplaced, l.ID)
		}
		switch reach := s.reach(dir); {
		case s.Kind == Desk:
		case len(reach) > len(innermost):
			found, innermost = Latest{s, true, unplaced}, reach
		case found.ID == "":
			found.Session = s
		}
		if found.Here && innermost == dir {
			break
		}
	}
	if found.ID == "" {
		return found, NoSessions(stateDir)
	}
	return found, nil
}
