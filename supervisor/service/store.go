package service

import (
	"guard/supervisor/approval"
	"guard/supervisor/config"
)

// openStore returns the user's requests and grants.
func openStore(stateDir string, _ *config.Settings) approval.Store { return approval.OpenDir(stateDir) }
