package policy

import "strings"

// inNewFolder reports whether a tool's file belongs to a directory that this session
// has made: the one that holds the last hidden name in its path.
func (p *Policy) inNewFolder(file string) bool {
	end := strings.LastIndex(file, "/.")
	return end > 0 && p.env.IsNew != nil && p.env.IsNew(file[:end])
}
