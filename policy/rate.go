package policy

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

const maxRate = 1_000_000

type rate struct {
	text  string
	count int
	per   time.Duration
}

var periods = map[string]time.Duration{
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hour": time.Hour, "d": 24 * time.Hour, "day": 24 * time.Hour,
}

func (m *match) readRate(n *yaml.Node) error {
	count, period, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(n.Value, " ", "")), "/")
	m.rate.text = count + "/" + period
	var err error
	m.rate.count, err = strconv.Atoi(count)
	if m.rate.per = periods[period]; m.rate.per == 0 {
		m.rate.per, _ = time.ParseDuration(period)
	}
	if err != nil || m.rate.count < 1 || m.rate.count > maxRate || m.rate.per <= 0 {
		return fmt.Errorf(`rate %q is not a count from 1 to %d in a period, such as "60/min" or "5/10s"`, n.Value, maxRate)
	}
	return nil
}

// A window remembers when one rule last matched.
type window struct {
	mu sync.Mutex
	// times holds the latest matches, oldest first.
	times []time.Time
}

// over counts a match, and reports whether that makes more than the limit.
func (w *window) over(limit rate, now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.times = append(w.times, now)
	w.times = w.times[max(0, len(w.times)-limit.count-1):]
	return len(w.times) > limit.count && now.Sub(w.times[0]) < limit.per
}

// overFor is over for an exec. A command is counted once, however many of its
// processes match, and all of them get the same answer.
func (w *window) overFor(command *Program, limit rate, now time.Time) bool {
	if command == nil {
		return false
	}
	command.mu.Lock()
	defer command.mu.Unlock()
	over, counted := command.overRate[w]
	if !counted {
		if command.overRate == nil {
			command.overRate = map[*window]bool{}
		}
		over = w.over(limit, now)
		command.overRate[w] = over
	}
	return over
}

// Rates holds the counts of a session's rate rules, so that they outlive a
// reload. The zero value is ready for use.
type Rates struct {
	mu      sync.Mutex
	windows map[rateKey]*window
}

type rateKey struct {
	layer    Layer
	view     view
	file, id string
}

func (r *Rates) window(key rateKey) *window {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.windows == nil {
		r.windows = map[rateKey]*window{}
	}
	if r.windows[key] == nil {
		r.windows[key] = &window{}
	}
	return r.windows[key]
}
