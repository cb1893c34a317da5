package policy

import (
	"maps"
	"slices"
	"strconv"
)

// addPeer takes a connect or a listen. Only a host on the internet passes
// without a second look.
func (l *Learner) addPeer(a Action, v Verdict) {
	// The tree can look up any bytes, and a rule must not take them for a glob.
	if !isName(a.Host, "") {
		a.Host = ""
	}
	where := Endpoint{a.Host, a.Address, a.Port}.host().String()
	second := concern{op: a.Op, reason: v.Reason, command: l.actor(a.Program), port: a.Port}
	switch {
	case a.Path != "":
		second.socket = true
		l.flag(second, l.policy.abbreviate(a.Path))
	case a.Host == "" && !a.Address.IsValid():
	case a.Lookup:
		l.lookedUp[where] = true
	case a.Op == Listen || isInternal(a.Address) || v.RunsPrograms:
		if l.flag(second, where); a.rebound() {
			l.flag(second, a.Address.String())
		}
		l.reached[where] = true
	default:
		if l.hosts[a.Port] == nil {
			l.hosts[a.Port] = map[string]bool{}
		}
		l.hosts[a.Port][where], l.reached[where] = true, true
	}
}

// hostRules returns a rule for each port, and one for the names that led nowhere.
func (l *Learner) hostRules() (rules []remarked) {
	connect := []string{Connect.String()}
	for _, port := range slices.Sorted(maps.Keys(l.hosts)) {
		number := strconv.Itoa(int(port))
		rules = append(rules, allowing("hosts-"+number, "", Match{Ops: connect, Hosts: sorted(l.hosts[port]), Ports: []string{number}}))
	}
	if names := slices.DeleteFunc(sorted(l.lookedUp), func(name string) bool { return l.reached[name] }); len(names) > 0 {
		rules = append(rules, allowing("review-look-ups", "these were looked up but never reached", Match{Ops: connect, Hosts: names}))
	}
	return rules
}
