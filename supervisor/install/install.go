// Package install puts guard's hook, MCP server and ops sub-agent in Claude
// Code's settings, and takes them out again. It may import audit, policy, claude
// and config.
package install

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guard/supervisor/config"
)

// Options say what to set up.
type Options struct {
	// User chooses the user's settings in place of the project's.
	User, Uninstall bool
	// Program, if set, is how the settings name guard.
	Program string
	// Policy is passed to the hook and the server.
	Policy config.Options
}

// Plan is what would change. Making one writes nothing.
type Plan struct {
	// Notes are lines for the user.
	Notes []string

	files []*file
	// receipt comes first in a set-up and last in its removal, so that running
	// either again finishes one that a crash cut short.
	receipt   *file
	uninstall bool
	// spare are the directories to remove if they are left empty.
	spare []string
}

// Prepare reads the settings, and works out their new text.
func Prepare(o Options) (*Plan, error) {
	s, err := findScope(&o)
	if err != nil {
		return nil, err
	}
	guard, err := s.program(&o)
	if err != nil {
		return nil, err
	}
	stateDir, err := config.StateDir()
	if err != nil {
		return nil, err
	}
	p := &Plan{uninstall: o.Uninstall}
	var r *receipt
	if p.receipt, r, err = loadReceipt(stateDir, s.dir); err != nil {
		return nil, err
	}
	agent, err := load(filepath.Join(s.dir, "agents", "ops.md"), 0o644)
	if err != nil {
		return nil, err
	}
	settingsFile, err := load(filepath.Join(s.dir, "settings.json"), 0o644)
	if err != nil {
		return nil, err
	}
	serversFile, err := load(s.servers, s.serversMode)
	if err != nil {
		return nil, err
	}

	hook, flags, notes := s.commands(guard, o.Policy)
	settings := []entry{hookEntry(guard, hook)}
	for _, tool := range []string{"ops_check", "ops_list", "ops_audit"} {
		settings = append(settings, listed(address{"permissions", "allow"}, toolName(tool)))
	}
	if s.project != "" { // else the client asks whether to trust the server
		settings = append(settings, listed(address{"enabledMcpjsonServers"}, serverName))
	}
	// With no receipt, a hook and a sub-agent that are both there came with the clone.
	_, hooked := survey(settingsFile.before, settings)[settings[0].name]
	first := !o.Uninstall && p.receipt.before == nil && (!hooked || agent.before == nil)
	if err := p.edit(settingsFile, settings, r, first); err != nil {
		return nil, err
	}
	if err := p.edit(serversFile, []entry{serverEntry(guard, flags)}, r, first); err != nil {
		return nil, err
	}
	if err := p.editAgent(agent); err != nil {
		return nil, err
	}

	dirs := []string{s.dir, filepath.Dir(agent.name)}
	if o.Uninstall {
		p.receipt.after, p.spare = nil, slices.DeleteFunc(dirs, func(dir string) bool { return slices.Contains(r.Dirs, filepath.Base(dir)) })
		return p, nil
	}
	if first {
		for _, dir := range dirs {
			if _, err := os.Lstat(dir); err == nil {
				r.Dirs = append(r.Dirs, filepath.Base(dir))
			}
		}
		p.receipt.after = new(encode(r) + "\n")
	}
	p.Notes = slices.Concat(p.Notes, notes, s.obstacles())
	return p, nil
}

// edit plans the change of a settings file. On the first set-up it fills in the receipt.
func (p *Plan) edit(f *file, entries []entry, r *receipt, first bool) (err error) {
	base := filepath.Base(f.name)
	if first {
		r.Had[base] = survey(f.before, entries)
	}
	if !p.uninstall {
		f.after = new("")
		*f.after, err = merge(content(f.before), entries)
	} else if f.before != nil {
		if f.after, err = withdraw(*f.before, entries, r.Had[base]); f.after == nil && f.isLink() {
			f.after = new("{}\n")
		}
	}
	if err != nil {
		return fmt.Errorf("%s:%w", f.name, err)
	}
	p.files = append(p.files, f)
	return nil
}

func (p *Plan) editAgent(f *file) error {
	switch author := authorOf(f.before); {
	case author == foreign && !p.uninstall:
		return fmt.Errorf("%s is another sub-agent named ops; rename it", f.name)
	case author == edited:
		p.Notes = append(p.Notes, f.name+" has been edited, so it stays as it is")
	case author == untouched && p.uninstall && f.isLink():
		f.path, f.after = f.name, nil // what it leads to may serve other projects
	case author == untouched && p.uninstall:
		f.after = nil
	case !p.uninstall && plain(content(f.before)) != stamped(agentBody):
		f.after = new(stamped(agentBody))
	}
	p.files = append(p.files, f)
	return nil
}

func changed(files ...*file) []*file {
	return slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return !f.changed() })
}

// Files returns how many of the client's files change.
func (p *Plan) Files() int { return len(changed(p.files...)) }

// Diff returns the changes as a unified diff.
func (p *Plan) Diff() string {
	var diff strings.Builder
	for _, f := range changed(p.files...) {
		diff.WriteString(f.diff())
	}
	return diff.String()
}

// Apply makes all the changes, or none.
func (p *Plan) Apply() error {
	files := slices.Concat([]*file{p.receipt}, p.files)
	if p.uninstall {
		slices.Reverse(files)
	}
	err := commit(changed(files...))
	if err == nil && p.Files() > 0 {
		removeEmpty(p.spare)
	}
	return err
}
