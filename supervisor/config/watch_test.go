package config

import (
	"os"
	"testing"

	"guard/policy"
)

// watched returns a function that polls some times, and gives the policy then in force.
func watched(c *Config) func(polls int) *policy.Policy {
	current := c.Policy
	watcher := c.watcher(func(p *policy.Policy, err error) {
		if err == nil {
			current = p
		}
	})
	return func(polls int) *policy.Policy {
		for range polls {
			watcher.poll()
		}
		return current
	}
}

func TestAnEmptiedFileHoldsUntilItHasSettled(t *testing.T) {
	for _, empty := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 0) }} {
		w := newWorld(t)
		file := w.write(w.home+"/.config/guard/policy.yaml", rule("deny", "/a"))
		after := watched(w.load(Options{}))
		w.must(empty(file))
		w.expect(after(emptiedPolls), policy.Deny, policy.Read, "/a")
		w.write(file, rule("deny", "/b"))
		w.expect(after(2), policy.Deny, policy.Read, "/b")
		w.must(empty(file))
		w.expect(after(emptiedPolls+1), policy.Allow, policy.Read, "/b")
	}
}

func TestTheUsersFileHoldsUpNoChangeOfTheAdmins(t *testing.T) {
	for _, spoilt := range []string{"rules: [", ""} {
		w := newWorld(t)
		file := w.write(w.root+"/p.yaml", rule("deny", "/a"))
		after := watched(w.load(Options{Policies: []string{file}}))
		w.write(file, spoilt)
		w.write(w.root+"/etc/policy.yaml", rule("deny", "/b"))
		w.expect(after(2), policy.Deny, policy.Read, "/a", "/b")
		w.write(w.root+"/etc/policy.yaml", rule("deny", "/c"))
		after(1)
		w.write(file, spoilt+" ")
		w.expect(after(1), policy.Deny, policy.Read, "/a", "/c")
	}
}
