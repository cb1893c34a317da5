// Package snapshot keeps the earlier state of what a command changes, and puts
// it back.
package snapshot

// Store is the snapshots of one state directory.
type Store struct{}
