package test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/test/harness"
)

// TestHowLongAnAnswerLasts reads .env by cat, cat again and head, then by cat in
// a second session, and counts the questions.
func TestHowLongAnAnswerLasts(t *testing.T) {
	for key, want := range map[string]struct {
		questions int
		later     bool
	}{"y": {3, false}, "s": {1, false}, "a": {2, true}} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, harness.Seccomp)
			term := b.asking()
			term.launch(b.script("cat .env; cat .env; head .env")...)
			for i := range want.questions {
				if term.answer(key); i < want.questions-1 {
					term.expect("TOKEN=1")
				}
			}
			term.expect("0 refusals")
			if n := len(b.log("--event", "approve")); n != want.questions || strings.Count(term.text(), "TOKEN=1") != 3 {
				b.Errorf("%d answers", n)
			}
			if r := b.sh("cat .env"); (r.stdout != "") != want.later || len(b.listed("grants")) > 0 != want.later {
				b.Error(r)
			}
		})
	}
}

func TestNoKeyAnswersWhatNeedsForce(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.withRemote()
	term := b.terminal()
	term.launch(b.script("git push --force")...)
	term.expect("--force` in another shell")
	term.exits(126)
	term.press("guard approve --force " + b.request().ID + "\n")
	term.expect("Type yes")
	term.press("yes\n")
	term.exits(0)
	if b.clean(b.sh("git push --force 2>/dev/null"), ""); !b.pushed() {
		b.Error("it did not push")
	}
}

// withSudoers makes cmd run where the real sudo reads a rule for the box's user.
// That takes root, and a mount namespace.
func (b *box) withSudoers(cmd *exec.Cmd, rule string) *exec.Cmd {
	if os.Getuid() != 0 {
		return cmd
	}
	b.write("sudoers", fmt.Sprintf("Defaults !pam_session, !pam_setcred, !pam_acct_mgmt, !syslog, !fqdn\n#%d ALL=(root) %s\n", b.UID, rule))
	b.write("pam-sudo", "auth required pam_exec.so expose_authtok quiet /run/password\naccount required pam_permit.so\nsession required pam_permit.so\n")
	b.write("password", "#!/bin/sh\n[ \"$(tr -d '\\000')\" = open-sesame ]\n")
	wrapped := b.Command(append([]string{"/bin/sh", "-ec", fmt.Sprintf(`mount --make-rprivate /; mount -t tmpfs none /run
install -m 440 ~/sudoers ~/pam-sudo /run; install ~/password /run
mount --bind /run/sudoers /etc/sudoers; mount --bind /run/pam-sudo /etc/pam.d/sudo
exec setpriv --reuid %d --regid %d --clear-groups "$@"`, b.UID, b.GID), "sh"}, cmd.Args...)...)
	wrapped.SysProcAttr.Credential, wrapped.SysProcAttr.Cloneflags = nil, unix.CLONE_NEWNS
	return wrapped
}

// TestSudoRunsOutside: for a user other than root, sudo's own refusal shows that
// it ran with its rights.
func TestSudoRunsOutside(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		run := func(lines string) result {
			return b.wait(b.start(b.withSudoers(b.Command(b.argv(b.script(lines)...)...), "NOPASSWD: /usr/bin/id")))
		}
		if r := run("sudo -n id -u"); !strings.Contains(r.stderr, "guard exec") || r.stdout != "" {
			b.Fatal(r)
		}
		if r := run("guard exec 'sudo -n id -u'"); r.status != 126 || !strings.Contains(b.outside("guard", "requests"), "OUTSIDE") {
			b.Fatal(r)
		}
		b.outside("guard", "approve", b.request().ID)
		r := run("guard exec 'sudo -n id -u'")
		if os.Getuid() == 0 && r.stdout != "0\n" || strings.Contains(r.stderr, "no new privileges") {
			b.Error(r)
		}
		if line := b.one("--rule", "outside-tree", "--event", "exec"); !line.Outside || line.Outcome != audit.Approved || *line.ExitCode != r.status {
			b.Errorf("%+v", line)
		}
	})
}

// TestPasswordIsNotTheTrees has the tree read its terminal while sudo asks.
func TestPasswordIsNotTheTrees(t *testing.T) {
	line, prompt, result := "sudo -p word: id -u", "word:", "got 0\r"
	if os.Getuid() != 0 { // then a line that names sudo stands in for one that it would accept
		line, result = `sudo -V >/dev/null; read -sp word: w </dev/tty 2>/dev/tty; echo ${#w}`, "got 11\r"
	}
	each(t, backends[:2], func(b *box) {
		b.write("proj/line", line)
		term := b.onTerminal(b.withSudoers(b.Command(append([]string{"PS1=READY> ", "TERM=dumb"}, interactive...)...), "/usr/bin/id"))
		term.launch(b.script(`cat </dev/tty >stolen & echo "got $(guard exec "$(cat line)")"; kill $!`)...)
		term.expect("OUTSIDE")
		term.answer("y")
		term.expect("running OUTSIDE guard")
		term.expect("\n" + prompt)
		term.press("open-sesame\n")
		term.expect(result)
		if term.exits(0); b.read("proj/stolen") != "" || strings.Contains(term.text(), "open-sesame") {
			b.Errorf("the tree read %q", b.read("proj/stolen"))
		}
	})
}
