package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	someHost = rapid.SampledFrom(strings.Fields(`* a.org *.a.org b.a.org *.b.a.org b*.a.org *.?.a.org db a.test *.a.test
		10.0.0.0/8 10.1.0.0/16 10.1.0.1 192.0.2.0/24 0.0.0.0/0 ::/0 fd00::/8 fd00::1`))
	somePeerName = rapid.SampledFrom(append(strings.Fields("org a.org b.a.org bb.a.org c.b.a.org d.c.b.a.org ba.org db a.test b.a.test"), ""))
	someAddress  = rapid.SampledFrom(append(strings.Fields("10.0.0.1 10.1.0.1 192.0.2.1 198.51.100.1 fd00::1 2001:db8::1"), ""))
)

// plainHostRule is a rule that is matched the slow, obvious way. It is for the
// ports from 1 to lastPort, or for all if that is 0.
type plainHostRule struct {
	id              string
	priority        int
	action          Decision
	hosts, commands []string
	lastPort        uint16
}

func drawHostRules(t *rapid.T) (rules []plainHostRule, text string) {
	text = "rules:\n"
	for i := range rapid.IntRange(1, 12).Draw(t, "rules") {
		r := plainHostRule{
			fmt.Sprint("r", i), rapid.IntRange(0, 3).Draw(t, "priority"), Decision(rapid.IntRange(0, 2).Draw(t, "action")),
			rapid.SliceOfN(someHost, min(i, 1), 2).Draw(t, "hosts"), rapid.SliceOfN(someName, 0, 1).Draw(t, "commands"),
			rapid.Uint16Range(0, 2).Draw(t, "ports"),
		}
		text += fmt.Sprintf("- {id: %s, priority: %d, action: %v, match: {ops: connect", r.id, r.priority, r.action)
		for i, list := range [][]string{r.hosts, r.commands} {
			if len(list) > 0 {
				text += fmt.Sprintf(", %s: ['%s']", []string{"hosts", "commands"}[i], strings.Join(list, "', '"))
			}
		}
		if r.lastPort != 0 {
			text += fmt.Sprint(", ports: 1-", r.lastPort)
		}
		rules, text = append(rules, r), text+"}}\n"
	}
	slices.SortStableFunc(rules, func(a, b plainHostRule) int { return cmp.Or(b.priority-a.priority, int(b.action)-int(a.action)) })
	return rules, text
}

// nameMatches tries every length for a leading `*.`.
func nameMatches(glob, name string) bool {
	matched, _ := path.Match(strings.ReplaceAll(glob, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	_, parent, below := strings.Cut(name, ".")
	return matched || below && strings.HasPrefix(glob, "*.") && nameMatches(glob, parent)
}

func (r plainHostRule) hits(a Action) bool {
	rebound := strings.HasSuffix(a.Host, ".org") && a.Address.IsPrivate()
	named := slices.ContainsFunc(r.hosts, func(entry string) bool {
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			return prefix.Contains(a.Address)
		}
		return entry == "*" || entry == a.Address.String() || nameMatches(entry, a.Host) && (r.action != Allow || !rebound)
	})
	port := a.Port <= r.lastPort
	if a.Lookup {
		port = r.action == Allow
	}
	return (len(r.hosts) == 0 || named) && (r.lastPort == 0 || port) && (len(r.commands) == 0 || r.commands[0] == a.Program.Argv[0])
}

func drawConnect(t *rapid.T) Action {
	a := Action{Op: Connect, Program: drawAction(t).Program, Host: somePeerName.Draw(t, "host"), Port: rapid.Uint16Range(0, 3).Draw(t, "port")}
	if a.Lookup = a.Port == 0; !a.Lookup || a.Host == "" {
		a.Address, _ = netip.ParseAddr(someAddress.Draw(t, "address"))
	}
	return a
}

func TestHostIndexAgreesWithALinearScan(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rules, text := drawHostRules(rt)
		p := compile(t, "observe", text)
		findings, err := p.Lint()
		if err != nil {
			rt.Fatal(err)
		}
		for range 200 {
			a, want := drawConnect(rt), "observe"
			if i := slices.IndexFunc(rules, func(r plainHostRule) bool { return r.hits(a) }); i >= 0 {
				want = rules[i].id
			}
			if got := p.Decide(a).Rule; got != want {
				rt.Fatalf("%+v: got %s, want %s, of\n%s", a, got, want, text)
			}
			// A rule that is left only look-ups or rebound names is as good as dead.
			if !a.Lookup && !a.rebound() && slices.ContainsFunc(findings, func(f Finding) bool { return f.Rule == want && f.Kind == Shadowed }) {
				rt.Fatalf("%+v hits %s, but lint says %+v of\n%s", a, want, findings, text)
			}
		}
	})
}
