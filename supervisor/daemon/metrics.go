package daemon

// The exposition format is written here because Prometheus' client, with protobuf,
// would add its package initialisation to every start of guard.

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"guard/audit"
	"guard/supervisor/approval"
)

// decisions counts operations by how they ended.
type decisions struct{ allowed, denied, approved, refused uint64 }

func (d *decisions) add(decision audit.Decision, r *audit.Record) {
	switch {
	case decision == audit.Allow:
		d.allowed++
	case decision == audit.Deny:
		d.denied++
	case decision == audit.Ask && r.Refused():
		d.refused++
	case decision == audit.Ask:
		d.approved++
	}
}

var latencyBounds = [...]time.Duration{2500, 5e3, 1e4, 25e3, 5e4, 1e5, 25e4, 1e6, 1e7, 1e8}

type metrics struct {
	refused atomic.Uint64 // connections

	mu        sync.Mutex
	records   uint64
	decisions decisions
	latencies [len(latencyBounds) + 1]uint64
	seconds   float64
}

func (m *metrics) count(records int, more *decisions) {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := m.decisions
	m.records += uint64(records)
	m.decisions = decisions{d.allowed + more.allowed, d.denied + more.denied, d.approved + more.approved, d.refused + more.refused}
}

func (m *metrics) observe(samples []time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, took := range samples {
		bucket, _ := slices.BinarySearch(latencyBounds[:], took)
		m.latencies[bucket]++
		m.seconds += min(max(took, 0), time.Minute).Seconds()
	}
}

// serveMetrics listens on a loopback address or a socket. For none it returns nil.
func (d *Daemon) serveMetrics(address string) (_ io.Closer, err error) {
	var listener net.Listener
	switch {
	case address == "":
		return nil, nil
	case filepath.IsAbs(address):
		listener, err = Listen(address)
	default:
		listener, err = net.Listen("tcp", address)
	}
	if err != nil {
		return nil, fmt.Errorf("serve metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = w.Write(d.expose())
	})
	// Any user can connect, and must not use up the daemon's descriptors.
	server := &http.Server{Handler: mux, ReadTimeout: 5 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10}
	go func() { _ = server.Serve(netutil.LimitListener(listener, 32)) }() // it ends with Close
	return server, nil
}

// exposition is a page in Prometheus' text format.
type exposition struct {
	bytes.Buffer
	name string
}

func (e *exposition) family(name, kind, help string) *exposition {
	e.name = "guard_" + name
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", e.name, help, kind)
	return e
}

// sample adds a value. rest is what follows the family's name.
func (e *exposition) sample(rest string, value float64) {
	fmt.Fprintln(e, e.name+rest, strconv.FormatFloat(value, 'f', -1, 64))
}

func label(name, value string) string {
	return "{" + name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(audit.Printable(value)) + `"}`
}

func (d *Daemon) expose() []byte {
	e := &exposition{}
	d.metrics.expose(e)
	if setup := d.setup.Load(); setup != nil { // the first is still being made
		setup.shipping.expose(e)
	}
	var sessions, waiting float64
	used := map[string]int64{}
	d.mu.Lock()
	connections := len(d.callers)
	for c := range d.callers {
		if held := c.copy.Load(); held != nil {
			waiting += max(0, float64(c.written.Load())-float64(held.seq.Load()))
		}
		if c.stoppable.Load() {
			sessions++
		}
	}
	for _, a := range d.allowances {
		used[a.name] += a.used.Load()
	}
	d.mu.Unlock()
	delete(used, "")
	e.family("connections", "gauge", "Open connections.").sample("", float64(connections))
	e.family("sessions", "gauge", "Live sessions that supervise a tree.").sample("", sessions)
	e.family("queue_depth_records", "gauge", "Records that live sessions have written and the daemon does not have yet.").sample("", waiting)
	requests := 0
	for _, store := range d.allStores() {
		pending, _ := approval.Pending(store) // its user is told of a damaged one
		requests += len(pending)
	}
	e.family("requests_pending", "gauge", "Requests that wait for an answer.").sample("", float64(requests))
	e.family("log_bytes", "gauge", "The disk space that counts against a user's quota.")
	for _, name := range slices.Sorted(maps.Keys(used)) {
		e.sample(label("user", name), float64(used[name]))
	}
	return e.Bytes()
}

func (m *metrics) expose(e *exposition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.family("records_total", "counter", "Records added to the copies.").sample("", float64(m.records))
	e.family("connections_refused_total", "counter", "Connections that were refused.").sample("", float64(m.refused.Load()))
	e.family("decisions_total", "counter", "Operations, by the policy's decision and how an ask ended.")
	e.sample(`{decision="allow"}`, float64(m.decisions.allowed))
	e.sample(`{decision="deny"}`, float64(m.decisions.denied))
	e.sample(`{decision="ask",outcome="approved"}`, float64(m.decisions.approved))
	e.sample(`{decision="ask",outcome="refused"}`, float64(m.decisions.refused))
	e.family("gate_latency_seconds", "histogram", "How long the gate had a call, for a sample of calls.")
	var count float64
	for i, n := range m.latencies {
		bound := "+Inf"
		if count += float64(n); i < len(latencyBounds) {
			bound = fmt.Sprint(latencyBounds[i].Seconds())
		}
		e.sample("_bucket"+label("le", bound), count)
	}
	e.sample("_sum", m.seconds)
	e.sample("_count", count)
}
