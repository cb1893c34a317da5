package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// A claim says whose log a copy is of. It is a symbolic link, named for the copy's
// id, to "UID NAME": one call makes it, whole, and only if there is none.
const claimsDir = "claims"

func claimText(uid uint32, logName string) string { return fmt.Sprint(uid, " ", logName) }

func (d *Daemon) claimant(id string) (uid uint32, ok bool) {
	text, _ := os.Readlink(d.path(claimsDir, id))
	text, _, _ = strings.Cut(text, " ")
	n, err := strconv.ParseUint(text, 10, 32)
	return uint32(n), err == nil
}

// copyID returns the id of a log's copy. That is its own, unless another log has
// it or could be mistaken for it; so nobody can add to a session, or keep it out,
// by taking its id. With claim it is made the log's for good.
func (d *Daemon) copyID(id, text string, claim bool) (_ string, claimed bool, err error) {
	spare := reservedID(text).String()
	if parsed, err := uuid.Parse(id); err != nil || parsed.String() != id || parsed.Version() == reservedVersion {
		id = spare
	} else if _, err := os.Lstat(d.path(claimsDir, spare)); err == nil {
		id = spare // the log that had its id may have been pruned since
	}
	for _, id := range []string{id, spare} {
		held, err := os.Readlink(d.path(claimsDir, id))
		if errors.Is(err, fs.ErrNotExist) && !claim {
			return id, false, nil
		} else if errors.Is(err, fs.ErrNotExist) {
			if held, err = text, os.Symlink(text, d.path(claimsDir, id)); errors.Is(err, fs.ErrExist) {
				held, err = os.Readlink(d.path(claimsDir, id))
			}
		}
		if err != nil || held == text {
			return id, err == nil, err
		}
	}
	return "", false, fmt.Errorf("%s is damaged; remove it", d.path(claimsDir, spare))
}
