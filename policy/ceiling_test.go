package policy

import "testing"

func TestACeilingsProfileJudgesTheLaunch(t *testing.T) {
	for profile, want := range map[string]map[string]Decision{
		"default": {"claude": Allow, "make": Allow, "git push": Ask},
		"ops":     {"claude": Allow, "ls": Allow, "make": Ask},
		"strict":  {"claude": Allow, "ls": Allow, "curl": Deny},
	} {
		p := compileIn(t, testEnv(), "observe", layers{LayerAdmin: "profile: " + profile})
		for command, decision := range want {
			prog := run(t, p, command, nil)
			prog.Agent = true
			if v := p.DecideLaunch(prog); v.Decision != decision {
				t.Errorf("%s under %s: got %+v, want %v", command, profile, v, decision)
			}
		}
	}
}
