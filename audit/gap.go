package audit

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"
)

// NoteGap writes in the ledger that a session has this many records, of which its
// copy lacks some. The session fails to verify until the copy has them all.
func (st Storage) NoteGap(stateDir, id string, records uint64, why string) error {
	s, err := st.open(stateDir, id, false)
	if err != nil || s.key == nil {
		return err
	}
	return addNotes(filepath.Join(stateDir, logDir), s.key, note{Time: time.Now(), Kind: lacking, Log: id, Records: records, Reason: why})
}

// markGaps fails each session whose copy is short of its noted records. With all, it
// adds those of which no record was ever copied.
func (l *ledger) markGaps(sessions []Verified, all bool) []Verified {
	for _, id := range slices.Sorted(maps.Keys(l.gaps)) {
		gap := l.gaps[id]
		i := slices.IndexFunc(sessions, func(s Verified) bool { return s.ID == id })
		if i < 0 && all {
			i, sessions = len(sessions), append(sessions, Verified{ID: id, Start: gap.Time})
		}
		if i < 0 {
			continue
		}
		if s := &sessions[i]; s.Records < gap.Records && s.Verdict != Altered && s.Verdict != Pruned {
			s.Verdict, s.Note = Lost, fmt.Sprintf("the copy has %d of at least %d records, since %s", s.Records, gap.Records, gap.Reason)
		}
	}
	return sessions
}
