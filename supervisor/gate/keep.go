package gate

// keeper is the gate's side of the snapshots.
type keeper struct{}

// kept is one command's snapshot.
type kept struct{}

// seal ends the snapshot of a command that is over.
func (g *Gate) seal(*command) {}

// keeps reports whether a change to a path would be kept for rollback.
func (g *Gate) keeps(string) bool { return false }
