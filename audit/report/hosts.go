package report

import (
	"cmp"
	"maps"
	"slices"

	"guard/audit"
)

// host is a name, an address or a socket that the session tried to reach.
type host struct {
	Name      audit.Text      `json:"name"`
	Ports     []int           `json:"ports"`
	Addresses []audit.Text    `json:"addresses"`
	Rules     []audit.Text    `json:"rules"`
	Socket    bool            `json:"socket"`
	Reached   int             `json:"reached"`
	LookedUp  int             `json:"looked_up"`
	Refused   int             `json:"refused"`
	First     int64           `json:"first"`
	Program   audit.ProgramID `json:"program"` // the first to try
}

type hosts map[string]*host

func peerOf(e *audit.Entry) string { return cmp.Or(e.Host, e.Address, e.Path) }

func (all hosts) add(e *audit.Entry) {
	if e.Event != audit.Connect {
		return
	}
	h := all[peerOf(e)]
	if h == nil {
		h = &host{Name: text(peerOf(e)), Socket: e.Endpoint() == "", First: e.Time.UnixMilli(), Program: programOf(e)}
		all[peerOf(e)] = h
	}
	switch {
	case e.Refused():
		h.Refused++
	case e.Port == 0 && !h.Socket:
		h.LookedUp++
	default:
		h.Reached++
	}
	if h.Ports, h.Rules = withFew(h.Ports, e.Port), withFew(h.Rules, text(e.Rule)); e.Host != "" {
		h.Addresses = withFew(h.Addresses, text(e.Address))
	}
}

// withFew adds a value to a short list of examples.
func withFew[T comparable](list []T, value T) []T {
	const few = 8
	var zero T
	if value == zero || len(list) == few || slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}

// list puts the network before sockets, and what was reached before the rest.
func (all hosts) list() (list []*host, more int) {
	list = slices.SortedFunc(maps.Values(all), func(a, b *host) int {
		return cmp.Or(trueFirst(!a.Socket, !b.Socket), trueFirst(a.Reached > 0, b.Reached > 0), cmp.Compare(a.First, b.First), cmp.Compare(a.Name, b.Name))
	})
	return cut(list, mostHosts)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func cut[T any](list []T, most int) (kept []T, more int) {
	n := min(len(list), most)
	return list[:n], len(list) - n
}
