package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"guard/audit"
	"guard/audit/alert"
	"guard/audit/ship"
	"guard/supervisor/central"
	"guard/supervisor/config"
)

// setup is one version of the settings, and the work that they call for.
type setup struct {
	config.Settings
	// admins is the admin group's id, or nil.
	admins   *uint32
	alerts   *alert.Sender
	metrics  io.Closer // or nil
	shipping shipping
	cancel   context.CancelFunc
	working  sync.WaitGroup
}

// Reload puts settings in force. On an error the last ones stay.
// Precondition: one call at a time.
func (d *Daemon) Reload(settings config.Settings) (err error) {
	last, next := d.setup.Load(), &setup{Settings: settings}
	if next.admins, err = groupID(settings.Daemon.AdminGroup); err != nil {
		return err
	}
	if last != nil && last.Daemon.Metrics == next.Daemon.Metrics {
		next.metrics = last.metrics
	} else if next.metrics, err = d.serveMetrics(next.Daemon.Metrics); err != nil {
		return err
	}
	var ctx context.Context
	ctx, next.cancel = context.WithCancel(context.Background())
	next.alerts = alert.New(settings.Alerts)
	if d.setup.Store(next); last != nil {
		last.stop(d, next)
	}
	d.record(audit.Record{Event: audit.Policy, Subject: "the daemon's settings"})
	if err := d.admitReaders(next.admins); err != nil {
		d.log.Warn("only root can read every user's log", zap.Error(err))
	}
	if settings.Central != nil {
		next.working.Go(func() { central.Poll(ctx, settings.Central, d.path("policy"), d.fetched) })
	}
	next.working.Go(func() {
		ship.Run(ctx, d.stateDir, settings.Ship, func(s ship.Status) { next.shipping.note(d.log, &s) })
	})
	return nil
}

// stop ends what the next setup, if there is one, has not taken over.
func (s *setup) stop(d *Daemon, next *setup) {
	s.cancel()
	s.working.Wait()
	if s.metrics != nil && (next == nil || next.metrics != s.metrics) {
		_ = s.metrics.Close()
	}
	d.lostAlerts(s.alerts.Close())
}

func (d *Daemon) lostAlerts(err error) {
	if err != nil {
		d.log.Warn("alerts were lost", zap.Error(err))
	}
}

func groupID(name string) (*uint32, error) {
	group, err := user.LookupGroup(name)
	if err == nil {
		name = group.Gid
	}
	if id, err := strconv.ParseUint(name, 10, 32); err == nil {
		return new(uint32(id)), nil
	}
	if name == "" || name == config.DefaultAdminGroup {
		return nil, nil
	}
	return nil, fmt.Errorf("admin_group in %s/config.yaml: %w", config.AdminDir, err)
}

func (d *Daemon) fetched(changed *central.Signed, err error) {
	switch {
	case err != nil:
		d.log.Warn("the last good central policy stays in force", zap.Error(err))
	case changed != nil:
		d.log.Info("stored the central policy", zap.Any("serial", changed.Serial), zap.String("sha256", changed.SHA256))
	default:
		d.log.Info("the central policy is up to date")
	}
	if record, news := central.Record(changed, err); news {
		d.record(record)
	}
}

// record logs an event of the daemon's own, in the session that it has for the day.
func (d *Daemon) record(r audit.Record) {
	setup := d.setup.Load()
	s := audit.Session{Kind: audit.Desk, User: config.User(), Argv: []string{"guard", "daemon"}}
	s.Hostname, _ = os.Hostname()
	s.ID = reservedID("daemon", s.Hostname, time.Now().Format(time.DateOnly)).String()
	setup.alerts.Send(&s, &r)
	w, err := setup.Log.Storage().Join(d.stateDir, s)
	if err == nil {
		err = errors.Join(w.Append(&r, audit.Synced), w.Close(0, audit.Summary{}))
	}
	if err != nil {
		d.log.Error("cannot write the log", zap.Error(err))
	}
}

// reservedVersion marks the session ids that only the daemon gives out.
const reservedVersion = 8

func reservedID(parts ...string) uuid.UUID {
	return uuid.NewHash(sha256.New(), uuid.NameSpaceURL, fmt.Appendf(nil, "%q", parts), reservedVersion)
}
