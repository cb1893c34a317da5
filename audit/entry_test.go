package audit

import (
	"slices"
	"testing"
)

func TestOutlineIsTheEndsOfAChain(t *testing.T) {
	var p *Process
	for depth := range 60 {
		want, hidden := p.Chain(), max(0, depth-firstLinks-lastLinks)
		if hidden > 0 {
			want = slices.Delete(want, firstLinks, firstLinks+hidden)
		}
		if got, between := p.Outline(lastLinks); !slices.Equal(got, want) || between != hidden {
			t.Fatalf("at depth %d: %d links, and %d between", depth, len(got), between)
		}
		p = &Process{Caller: p}
	}
}
