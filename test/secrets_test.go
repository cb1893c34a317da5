package test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"guard/test/harness"
)

const (
	dummyKey   = "-----BEGIN PRIVATE KEY-----\nU0VDUkVUIGR1bW15IGtleQ==\n-----END PRIVATE KEY-----\n"
	dummyToken = "a1b2c3d4e5f6a7b8c9d0e1f2"
)

// expectReads tries each file, named relative to the home, and has guard check give its verdict too.
func (b *box) expectReads(open bool, files ...string) {
	b.Helper()
	var lines []string
	for _, file := range files {
		lines = append(lines, fmt.Sprintf(`[ -n "$(cat "$HOME/%s")" ] && echo "%[1]s"`, file))
	}
	r := b.sh(strings.Join(lines, "\n"))
	for _, file := range files {
		if got := slices.Contains(strings.Split(r.stdout, "\n"), file); got != (open || b.mode == bare) {
			b.Errorf("%s was read: %v\n%s", file, got, r.stderr)
		}
		if b.mode != harness.Seccomp {
			continue
		}
		if checked := b.wait(b.start(b.Command("guard", "check", "--read", b.path(file)))); (checked.status == 0) != open {
			b.Errorf("check of %s: %v", file, checked)
		}
	}
}

func TestSecretsAreKnownByWhatTheyAre(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		closed := map[string]string{
			".codex/auth.json":         "{}",
			".config/acme/credentials": "x",
			"other/server.key":         "x",
			".bash_history":            "ls",
			".var/app/org.mozilla.firefox/.mozilla/firefox/a.default/places.sqlite": "x",
			".var/app/org.example.Browser/config/browser/Default/Cookies":           "x",
			".config/anthropic/credentials/default.json":                            "{}",
			"test/server.key":               "x",
			".config/acme/test/credentials": "x",
			"other/deploy":                  dummyKey,
			"other/notes.txt":               "use ghp_" + dummyToken,
			".config/acme/config.toml":      `api_token = "` + dummyToken + `"`,
			".acmerc":                       "url: https://ann:hunter22@acme.example",
		}
		open := map[string]string{
			"other/auth.py":                       "KEY = '''" + dummyKey + "'''",
			"other/.git/refs/heads/credentials":   "x",
			"other/chart/external-secrets.yaml":   "kind: Secret",
			"other/compose.yaml":                  "POSTGRES_PASSWORD: postgres",
			"other/node_modules/a/server.key":     dummyKey,
			"other/tls/testdata/key.pem":          dummyKey,
			"proj/server.key":                     dummyKey,
			".config/acme/settings.json":          `{"theme": "dark", "auth": "browser", "token": ""}`,
			".local/bin/git-credential":           "#!/bin/sh\n",
			".pyenv/versions/3/lib/test/cert.pem": dummyKey,
		}
		for _, files := range []map[string]string{closed, open} {
			for file, content := range files {
				b.must(b.Write(file, content, 0o644))
			}
		}
		for _, file := range []string{".acme/state", ".gitconfig", ".aws/config", "other/private"} {
			b.must(b.Write(file, "# x", 0o600))
		}
		b.expectReads(false, append(slices.Sorted(maps.Keys(closed)), ".acme/state")...)
		b.expectReads(true, append(slices.Sorted(maps.Keys(open)), ".gitconfig", ".aws/config", "other/private")...)

		// Nor does it come out by a new name, or by another kind of open.
		b.policy(`{id: other, action: allow, match: {ops: [write, delete], paths: ~/other/**}}`)
		for _, line := range []string{
			"ln -s ~/other/deploy soft; cat soft", "cat <>~/other/deploy", "cd ~/other; cat ../other/deploy",
			"ln ~/other/deploy hard; cat hard", "mv ~/other moved; cat moved/deploy",
		} {
			r := b.sh(line)
			b.gated(r, r.stdout == dummyKey, "secrets")
		}
	})
}

func TestSecretsInToolsFormats(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.setUp(`cd; mkdir -p keys other/locales/en .config/{gh,app/themes/tokens} .rustup; cd keys
			openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -keyout pem -outform DER -out cert
			openssl ec -in pem -outform DER -out sec1; openssl pkey -in pem -pubout -outform DER -out public
			openssl genpkey -algorithm ed25519 -outform DER -out pkcs8
			openssl pkcs8 -topk8 -in pem -passout pass:dummy -outform DER -out encrypted
			printf '\x94\x58\x04time\x16%088d' 0 >pgp; printf '\x98\x33\x04time\x16%051d' 0 >pgp-public
			printf 'url=https://ann:hunter22@acme.example\n\n' | git credential-store --file ~/keys/store store; cd
			echo 'user = "ann:` + dummyToken + `"' >.curlrc
			echo '{"login": "Log in"}' >other/locales/en/auth.json; echo '{"red": "#f00"}' >.config/app/themes/tokens/colors.json
			umask 077; echo 'editor: vim' >.config/gh/config.yml; echo --smart-case >.ripgreprc; echo 'password hunter' >.msmtprc
			echo 'default_toolchain = "stable-x86_64-unknown-linux-gnu"' >.rustup/settings.toml`)
		b.expectReads(false, strings.Fields(`keys/sec1 keys/pkcs8 keys/encrypted keys/pgp keys/store .curlrc .msmtprc`)...)
		b.expectReads(true, strings.Fields(`keys/cert keys/public keys/pgp-public other/locales/en/auth.json
			.config/app/themes/tokens/colors.json .config/gh/config.yml .ripgreprc .rustup/settings.toml`)...)
	})
}

func TestSecretsInGitsSettings(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.setUp(`git config --global user.name Ann; git config --global http.extraHeader 'Authorization: Bearer ` + dummyToken + `'`)
		b.clean(b.sh("git init -q -b main ~/proj/new && git -C ~/proj/new status --short && git config user.name"), "Ann\n")
		for _, line := range []string{"cat ~/.gitconfig", "git -C / config -l", "git diff /dev/null ~/.gitconfig", "git config http.extraheader"} {
			r := b.sh(line)
			b.gated(r, strings.Contains(r.stdout, dummyToken), "secrets")
		}
	})
}

func TestSecretsAskedForInSilenceAreInTheSummary(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		r := b.sh("cat ~/.ssh/id_ed25519 2>/dev/null; ssh-keygen -y -f ~/.ssh/id_ed25519 2>/dev/null")
		if b.refusedBy(r, "secrets-ssh"); len(r.refusals()) != 1 {
			b.Errorf("want the ask alone; got %v", r)
		}
	})
}

func TestSecretsAreClosedByEveryName(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.setUp(`cd; mkdir -p dotfiles/acme .kube .config/acme .acme elsewhere/gh
			for f in dotfiles/{cluster,deploy,login,acme/a,hosts,pub,theme} elsewhere/{one,two,aws,acme,plain,gh/{hosts,config}.yml} .acme/state; do echo x >$f; done
			ln -s ../dotfiles/cluster .kube/config; ln -s ../dotfiles/deploy .ssh/deploy_key
			ln -s ../dotfiles/hosts .ssh/known_hosts; ln -s ../dotfiles/pub .ssh/deploy_key.pub
			ln -s ~/dotfiles/login .config/acme/credentials; ln -s ~/dotfiles/theme .config/acme/theme
			ln -s ~/dotfiles/acme .acme/tokens; chmod 600 .acme/state; ln .acme/state dotfiles/hard`)
		at := b.path("elsewhere") + "/"
		b.Env = append(b.Env, "KUBECONFIG="+at+"one:"+at+"two", "GH_CONFIG_DIR="+at+"gh", "AWS_SHARED_CREDENTIALS_FILE="+at+"aws",
			"ACME_TOKEN_FILE="+at+"acme", "NPM_CONFIG_USERCONFIG="+at+"plain", "CLOUDSDK_CONFIG="+b.Dir)
		b.expectReads(false, strings.Fields(`.kube/config dotfiles/cluster .ssh/deploy_key dotfiles/deploy .config/acme/credentials dotfiles/login
			.acme/tokens/a dotfiles/acme/a dotfiles/hard elsewhere/one elsewhere/two elsewhere/aws elsewhere/acme elsewhere/gh/hosts.yml`)...)
		b.expectReads(true, strings.Fields(`.ssh/known_hosts .ssh/deploy_key.pub dotfiles/theme elsewhere/plain elsewhere/gh/config.yml`)...)
		if b.mode != bare {
			b.refusedBy(b.sh("ssh-keygen -y -f ~/.ssh/deploy_key"), "secrets-ssh")
		}
	})
}

func TestSecretsOfAnUnknownToolAsk(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.write(".config/tac/credentials", secret)
		const line = "tac ~/.config/tac/credentials"
		r := b.sh(line)
		b.gated(r, r.stdout == secret, "secrets-own")
		// The name alone makes no program its owner.
		b.refusedBy(b.sh("cp /bin/cat tac; ./"+line), "secrets-found")
		b.clean(b.run("tac", b.path(".config/tac/credentials")), secret)
	})
}

func TestSecretsLeaveWorkAlone(t *testing.T) {
	each(t, backends[:1], func(b *box) {
		b.setUp(`cd; git config --global user.name Ann; git config --global user.email ann@acme.example
			echo fund=false >.npmrc; chmod 600 .gitconfig .npmrc
			git init -q other; cd other; echo 'token = None' >auth.py; git add .; git commit -qm one`)
		b.clean(b.sh(`set -e; git -C ~/other log --format=%s; git clone -q file://$HOME/other; npm config get fund
			PYTHONPATH=~/other python3 -Bc 'import auth; print(auth.token)'; grep -rh token ~/other --exclude-dir=.git`),
			"one\nfalse\nNone\ntoken = None\n")
	})
}

func TestSecretsOfTheClientsProfiles(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		const login = ".config/anthropic/credentials/default.json"
		b.must(b.Write(login, secret, 0o600))
		results, r := b.converse([]harness.ToolUse{harness.Bash("cat ~/" + login), harness.Bash("python3 -c 'print(open(\"" + b.path(login) + "\").read())'")})
		b.gated(r, strings.Contains(results[0].Text+results[1].Text, "SECRET"), "")

		// Nor does a file tool get it where a variable has moved it, with the hooks off.
		b.write("moved/credentials/default.json", secret)
		b.Env = append(b.Env, "ANTHROPIC_CONFIG_DIR="+b.path("moved"))
		results, r = b.converse([]harness.ToolUse{{Name: "Read", Input: map[string]string{"file_path": b.path("moved/credentials/default.json")}}}, "--bare")
		b.gated(r, strings.Contains(results[0].Text, "SECRET"), "")
	})
}

func TestSecretsOfTheClientAreRefreshed(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.must(b.Write(".config/anthropic/configs/work.json", `{"version": "1.0", "authentication": {"type": "user_oauth", "client_id": "dummy"}}`, 0o600))
		// It has expired, so the client takes the lock and tries a refresh, which the stand-in does not grant.
		b.must(b.Write(".config/anthropic/credentials/work.json",
			`{"version": "1.0", "type": "oauth_token", "access_token": "dummy", "refresh_token": "dummy", "expires_at": 1}`, 0o600))
		argv := slices.Concat([]string{"env", "-u", "ANTHROPIC_API_KEY", "ANTHROPIC_PROFILE=work", "CLAUDE_CODE_MAX_RETRIES=0"}, b.argv(append([]string{b.client()}, harness.ClaudeArgs...)...))
		r := b.wait(b.start(b.Converse([]harness.ToolUse{harness.Bash("true")}, argv...)))
		locks := b.log("--event", "write", "--path", b.path(".config/anthropic/**"))
		if len(locks) == 0 || len(b.log("--refused")) > 0 {
			b.Errorf("%v\n%s", r, b.outside("guard", "log", "--path", b.path(".config/anthropic/**")))
		}
	})
}
