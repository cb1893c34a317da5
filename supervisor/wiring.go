package supervisor

import (
	"guard/audit"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
	"guard/supervisor/network"
	"guard/supervisor/resolve"
	"guard/supervisor/service"
)

func (s *session) openLog() (id string, err error) {
	c, early := s.config, s.openSnapshots()
	s.log, err = logbook.Open(c.StateDir, &c.Settings, audit.Session{
		Kind: s.options.Kind, ID: s.options.ID, User: c.User, Workspace: c.Workspace,
		Backend: string(s.plan.backend), Version: s.options.Version, Labels: c.Labels, Argv: s.options.Argv,
		PolicyVersion: c.Policy.Version(), PolicySHA256: c.Policy.SHA256(),
	})
	if err != nil {
		return "", err
	}
	s.log.OnFull = s.snapshots.SpendReserve
	for _, p := range early {
		s.pruned(p)
	}
	return s.log.Session.ID, nil
}

// openGate makes the gate and what serves it. Call the result once the tree is gone.
func (s *session) openGate(id string, resolver *resolve.Resolver, services *network.Network) (closeGate func()) {
	snapshots := s.snapshots
	desk := service.NewDesk(s.config, s.log)
	desk.Mode, desk.Timeout, desk.Asker, desk.Tell = s.options.Ask, s.options.AskTimeout, s.terminal, func(line string) { s.gate.Tell(line) }
	host := &service.Host{Desk: desk, Ordered: s.options.Kind == audit.Order, StateDir: s.config.StateDir, Snapshots: snapshots, Terminal: s.terminal}
	if !s.config.Settings.Snapshots.Enabled {
		snapshots = nil // an order still gets those that it asks for
	}
	s.gate = gate.New(gate.Config{
		Desk: desk, Tracer: observer{s}, Serve: host.Serve,
		Policy: s.config.Policy, Log: s.log.Writer, Resolver: resolver, Network: services, Snapshots: snapshots,
		Workspace: s.config.Workspace, Session: id, ForAgent: s.options.ForAgent, Handover: s.plan.backend == Seccomp,
		Interruptible: s.plan.backend == Seccomp && !s.plan.features.Killable,
	}, s.first.PID)
	return func() {
		s.Outlast(gate.WritableCopies) // or a snapshot would take guard for another writer
		s.gate.Summary()
		desk.Close()
		if err := s.snapshots.Close(); err != nil {
			s.options.Say(err.Error())
		}
	}
}
