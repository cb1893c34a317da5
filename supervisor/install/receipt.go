package install

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
)

const receiptFormat = 1

// receipt says what was there before the first set-up, and so is not guard's to
// remove. It lies in the state directory, to keep the project free of it. With
// none, as in another clone, all of guard's entries count as guard's.
type receipt struct {
	Format int `json:"format"`
	// Had is by the file's base name.
	Had map[string]prior `json:"had"`
	// Dirs are those on the way to the sub-agent's file that were there.
	Dirs []string `json:"dirs"`
}

// loadReceipt reads the receipt of the client's directory dir.
func loadReceipt(stateDir, dir string) (*file, *receipt, error) {
	sum := sha256.Sum256([]byte(dir))
	f, err := load(filepath.Join(stateDir, "installs", fmt.Sprintf("%x.json", sum[:16])), 0o600)
	r := &receipt{Format: receiptFormat, Had: map[string]prior{}}
	if err != nil || f.before == nil {
		return f, r, err
	}
	if err := json.Unmarshal([]byte(*f.before), r); r.Format > receiptFormat {
		return nil, nil, fmt.Errorf("%s has format %d; upgrade guard", f.name, r.Format)
	} else if err != nil {
		return nil, nil, fmt.Errorf("%s is damaged (%w); remove it", f.name, err)
	}
	return f, r, nil
}
