package trial

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/seccomp"
	"guard/supervisor"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
	"guard/supervisor/gate"
	"guard/supervisor/landlock"
	"guard/supervisor/resolve"
)

// Status is how a check went.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Limited Status = "limited" // guard works without it
	Failed  Status = "failed"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	// Advice says what is wrong and what to do.
	Advice string `json:"advice,omitempty"`
}

func finding(check string, otherwise Status, err error, advice string) Finding {
	if err == nil {
		return Finding{Check: check, Status: OK}
	}
	return Finding{check, otherwise, strings.TrimSuffix(err.Error()+"; "+advice, "; ")}
}

func unless(present bool, lack string) error {
	if present {
		return nil
	}
	return errors.New(lack)
}

// Doctor tries each thing that a session needs.
func Doctor() []Finding {
	if gate.InSession() {
		return []Finding{{"outside a session", Failed, "sessions do not nest; run guard doctor from an ordinary shell"}}
	}
	features := seccomp.Probe()
	_, paths := resolve.Open()
	yama := supervisor.CheckYama()
	findings := []Finding{
		finding("Yama", Failed, yama, ""),
		finding("seccomp filters", Failed, features.Filter, "use a kernel built with CONFIG_SECCOMP_FILTER, or allow seccomp in the container's profile"),
		finding("seccomp-notify", Limited, features.Notify, "guard uses the slower ptrace backend"),
	}
	backends := []supervisor.Backend{supervisor.Ptrace}
	if features.Notify == nil {
		backends = slices.Insert(backends, 0, supervisor.Seccomp)
		findings = append(findings,
			finding("uninterrupted calls", Limited, unless(features.Killable, "it came with Linux 5.19"), "guard replays the calls that signals interrupt"),
			finding("fast wake-ups", Limited, unless(features.SyncWakeUp, "they came with Linux 6.6"), "each gated call takes a few times longer"))
	}
	findings = append(findings,
		finding("/proc and openat2", Failed, paths, ""),
		finding("pidfd_getfd", Limited, tryGetfd(), "bind takes longer; in Docker, --cap-add SYS_PTRACE allows it"),
		finding("Landlock", Limited, landlock.Probe(), ""),
		finding("your policy", Failed, tryPolicy(), ""),
		finding("your state directory", Failed, tryStateDir(), "set GUARD_STATE_DIR to a directory that you can write"))
	var daemon error
	if settings, _ := config.LoadAdminSettings(); link.Host.InUse(settings.Daemon) { // "your policy" tells of bad settings
		daemon = tryDaemon()
		findings = append(findings, finding("the daemon", Failed, daemon, ""))
	}
	if yama != nil || daemon != nil {
		return findings // each round would only say the same
	}
	for _, backend := range backends {
		findings = append(findings, finding("allow, deny, approve and roll back on "+string(backend), Failed, round(backend), ""))
	}
	return findings
}

func tryDaemon() error {
	welcome, err := link.Host.Hello()
	if err != nil {
		return err
	}
	return unless(welcome.Full == "", welcome.Full)
}

func tryPolicy() error {
	c, err := config.Load(config.Options{})
	if err != nil || !c.Policy.Confines() {
		return err
	}
	_, err = c.Policy.Allowlist(landlock.Disk())
	return errors.Join(err, landlock.Probe())
}

func tryGetfd() error {
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return err
	}
	defer unix.Close(self)
	copied, err := unix.PidfdGetfd(self, self, 0)
	if err == nil {
		unix.Close(copied)
	}
	return err
}

// tryStateDir makes nothing: the directory may not exist before the first session.
func tryStateDir() error {
	dir, err := config.StateDir()
	for err == nil {
		if err = unix.Access(dir+"/.", unix.W_OK|unix.X_OK); err != unix.ENOENT {
			break
		}
		dir, err = filepath.Dir(dir), nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}

// round runs a session, and checks its effects and its log.
func round(backend supervisor.Backend) error {
	s, err := newScratch()
	if err != nil {
		return err
	}
	defer s.remove()
	var out strings.Builder
	guard := func(args ...string) error {
		if err := s.run(&out, args...); err != nil {
			return fmt.Errorf("guard %s: %w: %s", args[0], err, strings.TrimSpace(out.String()))
		}
		return nil
	}
	session := func(script string) error {
		return guard("run", "--quiet", "--ask", "deny", "--backend", string(backend), "--policy", "policy.yaml", "--", "sh", "-c", script)
	}
	exists := func(name string) bool { _, err := os.Stat(s.path(name)); return err == nil }

	const asks = "echo >~/outside; exit 0"
	if err := session("echo >made; cat ~/.ssh/id_ed25519; n=~/notes.txt; rm $n; " + asks); err != nil {
		return err
	}
	log, err := audit.Find(s.path("state"), audit.Last)
	if err != nil {
		return err
	}
	info, err := log.Info()
	request := regexp.MustCompile(`guard approve (\w+)`).FindStringSubmatch(out.String())
	err = errors.Join(err,
		unless(exists("project/made"), "an allowed write did not happen"),
		unless(!strings.Contains(out.String(), fakeKey), "a denied read went through"),
		unless(exists("notes.txt"), "a denied exec went through"),
		unless(!exists("outside") && request != nil, "a write that asks did not leave a request"),
		unless(info.Refusals == 3, "the refusals are not in the log"))
	for _, step := range []func() error{
		func() error { return guard("approve", request[1], "--uses", "1") },
		func() error { return session(asks) },
		func() error { return unless(exists("outside"), "an approved write did not happen") },
		func() error { return guard("rollback", "--session", audit.Last, "--yes") },
		func() error { return unless(!exists("outside"), "a rollback left a new file") },
		func() error { return guard("verify") },
	} {
		if err == nil {
			err = step()
		}
	}
	return err
}
