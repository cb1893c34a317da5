package test

import (
	"strings"
	"testing"

	"guard/test/harness"
)

// installGH puts a stand-in for gh where the tree cannot write, and lets it read its token.
func (b *box) installGH() {
	b.write(".config/gh/hosts.yml", "dummy-token\n")
	b.write("bin/gh", `#!/bin/sh
read token <~/.config/gh/hosts.yml
case "$*" in
"auth git-credential get") echo username=x; echo password=$token;;
"auth token" | "config get oauth_token") echo $token;;
*) echo listed;;
esac
`)
	b.policy("{id: always, priority: 1000, action: allow, match: {ops: read, commands: gh, paths: ~/.config/gh/hosts.yml}}")
}

func TestToolThatPrintsItsSecretAsks(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.installGH()
		b.clean(b.sh("~/bin/gh pr list"), "listed\n")
		for _, line := range []string{
			"~/bin/gh auth token", "~/bin/gh config get oauth_token", `git -c "alias.x=!$HOME/bin/gh auth git-credential get" x`,
			`(exec -a git-remote-http env ~/bin/gh auth git-credential get)`,
		} {
			r := b.sh(line)
			if strings.Contains(r.stdout, "dummy-token") != (b.mode == bare) {
				b.Errorf("%s: %v", line, r)
			}
			if b.mode != bare {
				b.refusedBy(r, "prints-secret")
			}
		}
		if shown := b.outside("guard", "requests", "--json"); b.mode != bare && !strings.Contains(shown, "prints your access token") {
			b.Error(shown)
		}
	})
}

func TestGitGetsItsCredentialUnasked(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.installGH()
		b.write("proj/host.py", `
import http.server
class Host(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        given = self.headers["Authorization"]
        if given: print(given, flush=True)
        self.send_response(404 if given else 401); self.send_header("WWW-Authenticate", "Basic"); self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 8123), Host)
open("ready", "w"); server.serve_forever()`)
		r := b.online(`python3 host.py & until [ -e ready ]; do sleep 0.02; done
git -c "credential.helper=!$HOME/bin/gh auth git-credential" ls-remote http://127.0.0.1:8123/r; kill $!`)
		if !strings.Contains(r.stdout, "Basic eDpkdW1teS10b2tlbg==") || len(r.refusals()) > 0 {
			b.Error(r)
		}
	})
}

func TestOnlyTheClientRunsItsKeyHelper(t *testing.T) {
	setUp := func(b *box) {
		b.write("bin/key", "#!/bin/sh\ntouch ~/proj/helped; echo dummy-helper-key\n")
		b.write(".claude/settings.json", `{"apiKeyHelper":"~/bin/key"}`)
	}
	each(t, allModes[:3], func(b *box) {
		setUp(b)
		b.Env = append(b.Env, "ANTHROPIC_API_KEY=")
		results, r := b.converse([]harness.ToolUse{harness.Bash("ls helped"), harness.Bash("~/bin/key"), harness.Bash("cd ~/bin && sh key")})
		if results[0].IsError {
			b.Errorf("the client did not run its helper: %+v\n%v", results[0], r)
		}
		for _, result := range results[1:] {
			if printed := strings.Contains(result.Text, "dummy-helper-key"); printed != (b.mode == bare) || printed == strings.Contains(result.Text, "prints-secret") {
				b.Errorf("%+v", result)
			}
		}
	})
	t.Run("hook", func(t *testing.T) {
		b := newBox(t, bare)
		setUp(b)
		b.hook(harness.Bash("~/bin/key | head"), "prints-secret")
		b.hook(harness.Bash("gh auth token"), "prints-secret")
	})
}
