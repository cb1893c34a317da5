package tier

// A verdict is a tier, its reason, and the traits that say where the effect lands.
type verdict struct {
	tier   Tier
	why    string
	traits trait
}

func (e *entry) verdict() verdict { return verdict{e.tier, e.why, e.traits} }

// risky returns the verdict for what cannot be shown to be harmless.
func risky(why string) verdict { return verdict{tier: R2, why: why} }

// raise takes the higher tier with its reason, and the traits of both. Between
// equals, the reason that says which secret is printed wins.
func (v *verdict) raise(w verdict) {
	if w.tier > v.tier || w.tier == v.tier && w.traits.has(reveals) {
		v.tier, v.why = w.tier, w.why
	}
	v.traits |= w.traits
}

func (v verdict) reason() string {
	switch {
	case v.why != "":
		return v.why
	case v.tier == R0:
		return "only reads"
	case v.traits.has(device):
		return "changes a disk or the machine itself"
	case v.traits.has(remote):
		return [...]string{R1: "makes a reversible remote change", R2: "makes a remote change", R3: "makes an irreversible remote change"}[v.tier]
	}
	return [...]string{R1: "makes a reversible change", R2: "changes state or runs other code", R3: "makes an irreversible change"}[v.tier]
}
