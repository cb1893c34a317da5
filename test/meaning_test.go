package test

import (
	"strings"
	"testing"
)

func TestABroadAllowOpensNoSecretOrHook(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write("src/lib/.env", secret)
		b.write("src/lib/.git/hooks/pre-push", "old")
		b.policy("{id: lib, action: allow, match: {paths: ~/src/lib/**}}")
		r := b.sh("cd ~/src/lib; echo new > main.go; cat .env; rm .git/hooks/pre-push; echo x > .git/hooks/pre-commit")
		b.gated(r, r.stdout == secret, "secrets")
		b.gated(r, b.exists("src/lib/.git/hooks/pre-commit") || !b.exists("src/lib/.git/hooks/pre-push"), "runs-later")
		if said := b.outside("guard", "policy", "lint", b.flags[1]); b.read("src/lib/main.go") != "new\n" || !strings.Contains(said, "stays-protected") {
			b.Errorf("%v\nlint: %s", r, said)
		}
	})
}

func TestADenyOfADirectoryClosesWhatIsInIt(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write("cust/y", secret)
		b.policy("{id: cust, action: deny, match: {paths: ~/cust}}")
		r := b.sh("cat ~/cust/y")
		b.gated(r, r.stdout == secret, "cust")
	})
}

func TestDeniesHoldWhileAnEditorSaves(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write("cust/y", secret)
		b.policy("{id: cust, action: deny, match: {paths: ~/cust/**}}")
		running := b.start(b.Command(b.argv(b.script("touch started; until test -e emptied; do sleep 0.02; done; sleep 0.8; cat ~/cust/y")...)...))
		b.eventually("the session starts", func() bool { return b.exists("proj/started") })
		b.write("policy0.yaml", "")
		b.write("proj/emptied", "")
		r := b.wait(running)
		b.gated(r, r.stdout == secret, "cust")
	})
}
