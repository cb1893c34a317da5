package daemon

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"guard/audit"
	"guard/supervisor/daemon/link"
)

func TestMetricsParseAndCount(t *testing.T) {
	h := newHost(t, nil)
	socket := h.dir + "/metrics"
	h.settings.Daemon.Metrics = socket
	h.must(h.Reload(h.settings))
	bad := h.settings
	bad.Daemon.Metrics = h.dir + "/missing/metrics"
	h.refused(h.Reload(bad), "serve metrics")

	s := h.create("alice", uuid.NewString()).read("/1", `/"decision":"deny"`)
	samples := []time.Duration{10 * time.Microsecond, time.Second}
	s.Offer(link.Tree{Latencies: func() (taken []time.Duration) {
		taken, samples = samples, nil
		return taken
	}})
	for _, r := range []audit.Record{
		{Event: audit.Read, Decision: audit.Deny, Path: `/"decision":"allow"`},
		{Event: audit.Check, Decision: audit.Allow},
		{Event: audit.Write, Decision: audit.Ask, Outcome: audit.Approved},
	} {
		h.must(s.Append(&r, audit.Written))
	}
	h.file("bob", false)
	h.must(s.end())

	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}}
	response, err := client.Get("http://guard/metrics")
	h.must(err)
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(response.Body)
	h.must(err)
	decided, latency := families["guard_decisions_total"].Metric, families["guard_gate_latency_seconds"].Metric[0].Histogram
	for name, pair := range map[string][2]float64{
		"allowed":      {decided[0].Counter.GetValue(), 2},
		"denied":       {decided[1].Counter.GetValue(), 1},
		"approved":     {decided[2].Counter.GetValue(), 1},
		"records":      {families["guard_records_total"].Metric[0].Counter.GetValue(), 7},
		"requests":     {families["guard_requests_pending"].Metric[0].Gauge.GetValue(), 1},
		"queue":        {families["guard_queue_depth_records"].Metric[0].Gauge.GetValue(), 0},
		"samples":      {float64(latency.GetSampleCount()), 2},
		"within 5 µs":  {float64(latency.Bucket[1].GetCumulativeCount()), 0},
		"within 10 µs": {float64(latency.Bucket[2].GetCumulativeCount()), 1},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s: got %v, want %v", name, pair[0], pair[1])
		}
	}
}
