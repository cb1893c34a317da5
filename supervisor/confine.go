package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/claude"
	"guard/supervisor/gate"
	"guard/supervisor/landlock"
	"guard/supervisor/program"
	"guard/supervisor/raw"
)

// confine leaves the session's read-only opens to Landlock, if the profile asks for that.
func (s *session) confine(path string) error {
	rules := s.config.Policy
	if !rules.Confines() {
		return nil
	}
	compiled := make(chan error, 1)
	go func() { compiled <- s.plan.compile(gate.PassReads) }()
	list, err := rules.Allowlist(landlock.Disk())
	if err = errors.Join(err, <-compiled); err != nil {
		return err
	}
	path, _ = filepath.Abs(path)
	first := &policy.Program{Path: program.RealPath(path), Argv: s.options.Argv}
	if rules.OnlyUnlisted(first.Path) {
		list.Grants = append(list.Grants, policy.Grant{Path: first.Path})
	}
	if err := s.settleIn(list, first); err != nil {
		return err
	}
	ruleset, err := landlock.New(list.Grants)
	if err == nil {
		s.plan.confinement, err = ruleset.Enforce(raw.Heritable())
	}
	return err
}

// settleIn points the tree at directories in which it can read what it makes.
func (s *session) settleIn(list *policy.Allowlist, first *policy.Program) (err error) {
	for _, note := range list.Notes {
		s.plan.notes = append(s.plan.notes, audit.Printable(note))
	}
	if usual := filepath.Clean(os.TempDir()); list.Temp != "" && list.Temp != usual {
		s.plan.notes = append(s.plan.notes, audit.Printable(fmt.Sprintf("TMPDIR is %s for this run: a part of %s is closed, so new files there cannot be read", list.Temp, usual)))
		err = os.Setenv("TMPDIR", list.Temp)
	}
	// Claude Code would keep replacing ~/.claude.json, and a grant goes with the old file.
	name := string(policy.ClaudeDir)
	login := s.config.Policy.Expand(claude.LoginFile)
	dir := filepath.Dir(login)
	if claude.Is(first) && !list.Opens(program.RealPath(dir), false) {
		return fmt.Errorf("under the build profile Claude Code needs all of %s, which holds its log-in; "+
			"set %s to another directory and pass the key in the environment, or use another profile", audit.Printable(dir), name)
	}
	return errors.Join(err, os.Setenv(name, cmp.Or(os.Getenv(name), dir)))
}

// unconfined says what of a reloaded policy cannot take effect, if anything.
func (s *session) unconfined(next *policy.Policy) string {
	if !s.config.Policy.Confines() {
		return ""
	}
	disk := landlock.Disk()
	was, earlier := s.config.Policy.Allowlist(disk)
	now, err := next.Allowlist(disk)
	if earlier == nil && err == nil && slices.Equal(was.Grants, now.Grants) {
		return ""
	}
	return "the new policy is in force but for reads: Landlock keeps those of the launch until the session ends, so start a new one"
}
