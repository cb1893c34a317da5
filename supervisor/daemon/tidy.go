package daemon

import (
	"context"
	"os"
	"time"

	"go.uber.org/zap"

	"guard/audit"
	"guard/audit/ship"
)

// tidyPause is the least time between two rounds of tidying.
const tidyPause = 10 * time.Second

func (d *Daemon) tidySoon() {
	select {
	case d.untidy <- struct{}{}:
	default:
	}
}

// keepTidy compresses and prunes the copies, which gives their users room again.
func (d *Daemon) keepTidy(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(tidyPause):
		}
		setup := d.setup.Load()
		d.lostAlerts(setup.alerts.Losses())
		storage := setup.Log.Storage()
		select {
		case <-d.untidy:
		default:
			if !storage.TidyDue(d.stateDir) {
				continue
			}
		}
		storage.Awaited = ship.Awaited(d.stateDir, setup.Ship)
		done := make(chan error, 1)
		go func() {
			_, err := storage.Tidy(d.stateDir)
			done <- err
		}()
		select {
		case <-ctx.Done():
			return // Tidy may be killed at any point
		case err := <-done:
			if d.countUsage(); err != nil {
				d.log.Warn("cannot tidy the logs", zap.Error(err))
			}
		}
	}
}

// claimLife is how long a claim stays that no file goes with. It has none while
// it is new, and once its copy is pruned.
const claimLife = 24 * time.Hour

// countUsage takes each user's share of the disk from the files.
func (d *Daemon) countUsage() {
	d.mu.Lock()
	// What is counted meanwhile is kept, at the risk of counting it twice.
	change, open := map[*allowance]int64{}, map[string]bool{}
	for _, a := range d.allowances {
		change[a] = -a.used.Load()
	}
	for _, held := range d.copies {
		open[held.id] = true
	}
	d.mu.Unlock()
	files, err := os.ReadDir(audit.LogDir(d.stateDir))
	if err != nil {
		d.log.Warn("cannot list the logs", zap.Error(err))
		return
	}
	sizes, users := map[string]int64{}, map[uint32]int64{}
	for _, file := range files {
		if id, ok := audit.IDOfFile(file.Name()); !ok {
			continue
		} else if info, err := file.Info(); err == nil {
			sizes[id] += info.Size()
		}
	}
	claims, _ := os.ReadDir(d.path(claimsDir))
	for _, claim := range claims {
		id := claim.Name()
		if info, err := claim.Info(); err == nil && sizes[id] == 0 && !open[id] && time.Since(info.ModTime()) > claimLife {
			audit.ForgetMirror(d.stateDir, id)
			_ = os.Remove(d.path(claimsDir, id))
		} else if uid, ok := d.claimant(id); ok {
			users[uid] += sizes[id] + copySize
		}
	}
	for uid, size := range users {
		name, named := accountName(uid)
		if !named {
			// It counts for the uid too, as the account database may only be away.
			change[d.allowanceOf(unnamed, unnamedName)] += size
			name = ""
		}
		change[d.allowanceOf(uid, name)] += size
	}
	for a, by := range change {
		a.used.Add(by)
	}
}
