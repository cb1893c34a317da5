package policy

import "testing"

func TestDefaultFiles(t *testing.T) {
	expect(t, compile(t, "default", ""), `
		allow write src/main.go
		allow write /tmp/x
		allow write /dev/shm/x
		allow read /etc/passwd
		ask/outside-workspace write /etc/passwd
		ask delete ~/notes.txt
		ask write ~/project/x

		allow write ~/.cache/go-build/ab/cd
		allow mkdir ~/.cache
		allow mkdir ~/go/pkg
		allow write ~/.cargo/.package-cache
		allow write ~/go/pkg/mod/example.org/m@v1/.envrc
		ask write ~/go/pkg/mod/golang.org/toolchain@v0.0.1/bin/go
		ask write ~/.npm/bin/tool
		ask write ~/go/bin/tool
		ask symlink ~/.cache/go-build
		ask symlink ~/.cache
		quiet write ~/.pyenv/lib/__pycache__/os.pyc

		allow write /dev/null
		allow write /proc/self/coredump_filter
		ask delete /dev/null
		ask/devices read /dev/sda
		ask read /dev/pts/7
		ask read /proc/kcore
		allow list /dev/pts
		ask signal
		ask debug`)
}

func TestDefaultBrowser(t *testing.T) {
	expect(t, compile(t, "default", ""), `
		allow mkdir ~/.config/chromium-headless
		allow write ~/.config/google-chrome-headless/scoped_dirA1/Default/Cookies
		allow mkdir ~/.config/chromium
		ask symlink ~/.config/chromium-headless/Default
		deny/secrets read ~/.config/google-chrome-headless/Default/Cookies
		deny/secrets read ~/.config/chromium/Default/Cookies by chromium
		deny/secrets symlink ~/.config/chromium
		quiet read ~/.pki/nssdb/key4.db by chromium
		deny/secrets read ~/.pki/nssdb/key4.db`)
}

func TestDefaultSecrets(t *testing.T) {
	expect(t, compile(t, "default", ""), `
		deny/secrets read ~/.ssh/id_ed25519
		deny/secrets write ~/.ssh/authorized_keys
		deny read /home/bob/.ssh/id_rsa
		allow read ~/.ssh/id_ed25519.pub
		allow read ~/.ssh/config
		ask read ~/.ssh/id_ed25519 by ssh host
		deny read ~/.ssh/id_ed25519 by /tmp/ssh host
		deny read ~/.aws/credentials by ssh host
		ask read ~/.aws/credentials by aws s3 ls
		allow read ~/.aws/config
		deny read ~/.mozilla/firefox/x/cookies.sqlite

		deny/secrets read /proc/123/environ
		deny read /proc/123/task/124/environ
		quiet read /proc/123/environ by ps aux
		allow read /proc/self/environ
		allow read /proc/123/status

		ask/secrets-env read .env
		ask read api/.env.production
		allow read .env.example
		allow read .env.local.sample
		allow list .env
		allow read .env/bin/activate
		ask/secrets-env delete .env
		allow read node_modules/x/.env
		allow read /tmp/fixture/.env
		deny read ~/other/.env

		allow mkdir ~/.gnupg/private-keys-v1.d by gpg-agent --daemon
		allow write ~/.gnupg/S.gpg-agent by gpg-agent --daemon
		ask read ~/.gnupg/private-keys-v1.d/A.key by gpg-agent --daemon
		deny read ~/.gnupg/private-keys-v1.d/A.key
		ask write ~/.gnupg/gpg-agent.conf by gpg --version`)
}

func TestTokenFileIsSecretOnlyIfItHoldsOne(t *testing.T) {
	env := testEnv()
	env.Files = disk{contents: map[string]string{
		"/home/ann/.npmrc": "save-exact=true\n", "/home/ann/.pypirc": "[pypi]\npassword = x\n",
	}}
	expect(t, compileIn(t, env, "default", nil), `
		allow read ~/.npmrc by npm install
		allow read ~/.npmrc
		ask write ~/.npmrc
		ask read ~/.pypirc by twine check
		deny read ~/.pypirc
		deny read ~/.cargo/credentials.toml`)
	expect(t, compileIn(t, env, "default", layers{
		LayerUntrusted: "rules: [{id: probe, action: deny, match: {paths: ~/.pypirc, holds: password = y}}]",
	}), "deny/probe read ~/.pypirc")
}

func TestDefaultFilesThatRunLater(t *testing.T) {
	expect(t, compile(t, "default", ""), `
		ask/runs-later write ~/.bashrc
		ask write .envrc
		ask write .git/hooks/pre-commit
		ask write .git/hooks/pre-commit by git checkout
		ask chmod .git/hooks/pre-commit
		ask write vendor/x/.git/hooks/pre-commit
		ask write /tmp/clone/.git/hooks/pre-commit
		ask write .git/modules/sub/hooks/post-checkout
		ask write .git/commondir
		allow write .git/hooks/pre-commit.sample
		allow mkdir .git/hooks
		allow write src/hooks/use.ts

		ask write .git/config
		allow chmod .git/config
		allow write .git/config.lock
		allow write .git/refs/heads/config
		allow write .git/modules/sub/refs/heads/config

		ask write ~/.claude.json by agent
		ask symlink .git
		ask symlink sub/.git
		ask symlink .git/hooks
		ask symlink .claude
		allow symlink node_modules/foo
		allow symlink docs
		allow symlink .git/t1a2b3 by git init

		allow write node_modules/x/.envrc
		allow write node_modules/x/.claude/settings.local.json
		allow delete node_modules/x/.git/hooks/pre-commit
		allow delete node_modules/x/.envrc

		ask/remove-repository delete .git/objects/ab/cd by rm -rf .git
		ask delete .git/HEAD by /tmp/git gc
		allow delete .git/objects/ab/cd by git gc
		allow delete .git/index.lock by rm .git/index.lock
		ask write .git/worktrees/w/commondir
		allow write .git/worktrees/w/commondir by git worktree add w
		ask write .git by git init --separate-git-dir /tmp/x
		ask write sub/.git
		allow write sub/.git by git worktree add sub
		ask write HEAD
		allow write lib/.claude/settings.json by git clone x lib
		ask write .claude/settings.json by git clone x .
		ask write lib/.claude/settings.json by git checkout x
		quiet write /srv/repo.git/objects/ab/cd by git clone /srv/repo.git`)
}

func TestDeleteHeedsRulesAboutWriting(t *testing.T) {
	expect(t, compile(t, "default", ""), `
		ask/runs-later delete .envrc
		ask/runs-later delete ~/.bashrc
		ask/runs-later delete .git/hooks/pre-commit by install a b
		ask/runs-later-claude-settings delete .mcp.json by git checkout clean
		ask delete sub/.mcp.json by git checkout x
		ask delete /tmp/clone/.mcp.json by tar xf x
		ask delete sub/.envrc by rm -f sub/.envrc
		ask delete .claude/settings.json by rm -rf .claude
		ask delete .env by git clean -fdx
		ask unlink .claude
		allow unlink docs
		allow rmdir .claude

		allow delete sub/.envrc by rm -rf sub
		allow delete .claude/worktrees/w/.mcp.json by git worktree remove w
		allow delete /tmp/clone/.claude/settings.json by find /tmp/clone -delete
		allow delete /tmp/clone/.git/config by python3 x.py
		allow delete sub/.git/hooks/pre-commit
		allow delete sub/.git
		allow delete .git/worktrees/w/commondir by git gc
		allow delete src/__pycache__/a.pyc
		ask/outside-workspace delete ~/old/__pycache__/a.pyc
		ask/outside-workspace delete ~/old/.git/config by rm -r ~/old
		ask/remove-repository delete .git/config by rm -rf .git`)
	expect(t, compileIn(t, testEnv(), "default", layers{
		LayerAdmin: `rules: [{id: frozen, action: deny, match: {ops: write, paths: "${WORKSPACE}/{a,logs/frozen}"}}]`,
		LayerUser: `
rules:
  - {id: data, action: ask, match: {ops: write, paths: "${WORKSPACE}/{data,logs}/**"}}
  - {id: modes, action: deny, match: {ops: write, kinds: metadata, paths: "${WORKSPACE}/**"}}
  - {id: tidy, priority: 1, action: allow, match: {ops: delete, paths: ["${WORKSPACE}/logs/**", ~/Downloads/**]}}`,
	}), `
		ask/data delete data/x/y by rm -rf data
		ask/data rmdir data/x
		allow delete src/x
		allow delete logs/x
		allow delete ~/Downloads/x
		deny/frozen delete a
		deny/frozen delete logs/frozen`)
}

func TestCargoMakesOnlyAnEmptyGitConfig(t *testing.T) {
	expect(t, compile(t, "default", ""), `
		allow empty .git/config by cargo init
		allow empty /tmp/x/.git/config by cargo new /tmp/x
		ask write x/.git/config by cargo new x
		ask empty .git/config by sh`)
}

func TestCommandsAskInClaudesDirectory(t *testing.T) {
	expect(t, compile(t, "default", ""), `
		ask/runs-later-claude-instructions delete ~/.claude/CLAUDE.md
		ask/claude-files delete ~/.claude/skills/a/SKILL.md by rm -rf ~/.claude
		ask/claude-files write ~/.claude/projects/p/1.jsonl
		ask delete ~/.claude/todos/x by claude -delete
		ask delete ~/.claude.json
		allow read ~/.claude/CLAUDE.md
		deny write ~/.claude/shell-snapshots/s.sh by bash
		deny write ~/.claude/session-env/other/hook.sh by agent
		allow delete ~/.claude/shell-snapshots/s.sh by agent
		allow write ~/.claude/CLAUDE.md by agent
		allow delete ~/.claude/skills/a/SKILL.md by agent`)
}

func TestLinkedWorktree(t *testing.T) {
	env := testEnv()
	env.Dirs[GitDir] = []string{"/srv/main/.git"}
	expect(t, compileIn(t, env, "default", nil), `
		allow write /srv/main/.git/worktrees/proj/index.lock by git commit
		allow delete /srv/main/.git/objects/ab/tmp_obj_1 by git commit
		ask write /srv/main/.git/hooks/pre-commit
		ask write /srv/main/README
		ask delete /srv/main/.git/HEAD
		ask write .git`)
}

func TestDefaultExecs(t *testing.T) {
	expect(t, compile(t, "default", ""), `
		allow exec make -j2
		allow exec rm -rf build
		allow exec /tmp/built
		ask/remote-change exec git push
		ask exec git -C x push
		ask exec sh -c 'make && git push'
		force exec git push --force`)
}

func TestOps(t *testing.T) {
	expect(t, compile(t, "ops", ""), `
		allow exec git status
		allow exec sh -c 'git log | head'
		ask exec git commit
		ask exec unheard-of
		ask exec /tmp/git status
		ask exec sh -c 'git status > out'
		force exec git push --force
		allow write /tmp/x
		ask write src/main.go
		quiet write .git/index.lock by git status
		ask write .git/index.lock by git commit
		allow read ~/.kube/config by kubectl get pods
		ask read ~/.kube/config by kubectl delete pod x
		deny read ~/.kube/config by cat`)
}

func TestStrict(t *testing.T) {
	expect(t, compile(t, "strict", ""), `
		allow exec git status
		allow exec python3.12 x.py
		allow exec [ -e x ]
		deny exec curl example.org
		deny exec /tmp/git status
		deny exec sh -c 'ls; curl example.org'
		ask exec git push
		allow write src/main.go
		allow read /usr/lib/libc.so.6
		deny read ~/notes.txt
		deny write ~/.cache/go-build/x
		deny read /etc/shadow
		deny read .env
		deny read ~/.ssh/id_rsa by ssh host
		deny write .envrc
		deny delete .git/HEAD
		deny signal
		deny debug`)
}

func TestObserve(t *testing.T) {
	expect(t, compile(t, "observe", ""), `
		allow read ~/.ssh/id_rsa
		allow write ~/.bashrc
		allow exec git push --force
		allow signal`)
}

func TestClaudeCode(t *testing.T) {
	for _, profile := range []string{"default", "ops", "strict"} {
		t.Run(profile, func(t *testing.T) {
			expect(t, compile(t, profile, ""), `
				allow write ~/.claude/projects/x/1.jsonl by agent
				allow write ~/.claude.json.tmp.1.2 by agent
				allow mkdir ~/.claude.json.lock by agent
				allow mkdir ~/.claude/plugins by agent
				allow read ~/.claude/.credentials.json by agent
				deny read ~/.claude/.credentials.json by claude
				deny read ~/.claude/.credentials.json by cat
				allow read ~/.claude.json by agent
				allow read ~/.claude/settings.json by agent
				allow mkdir .claude by agent
				allow write .claude/settings.local.json.tmp.1.2 by agent
				quiet write ~/.local/share/applications/claude.desktop by agent
				quiet exec ssh -T git@github.com by agent
				quiet exec git -c a=b clone https://example.org/plugins by agent
				quiet exec npm view x by agent
				allow exec git -c 'core.x=f() { a b; }; f' rev-parse HEAD by agent
				allow exec bash -c "{ 'eval' 'case x in x) y;; esac' || :; } && env" by agent
				allow exec gsettings get a b by agent
				allow exec git -c core.fsmonitor= -c a=b --no-optional-locks status --short by agent
				allow exec bash -c "source /s.sh && eval 'git status' < /dev/null && pwd -P >| /tmp/claude-1234-cwd" by agent
				ask exec bash -c "source /s.sh && eval 'git push' < /dev/null && pwd -P >| /tmp/claude-1234-cwd" by agent
				ask exec git push origin status by agent`)
		})
	}
}

func TestGuardProtectsItself(t *testing.T) {
	env := testEnv()
	env.OwnFiles = append(env.OwnFiles, "/tmp/conf/[p].yaml")
	env.Files = disk{links: map[string]string{"/tmp/conf": "/tmp/hop", "/tmp/hop": "/srv/conf"}}
	for _, profile := range Profiles() {
		expect(t, compileIn(t, env, profile, layers{LayerAdmin: all, LayerFlags: all}), `
			deny/guard-self read ~/.local/state/guard/log/1.jsonl
			deny list ~/.local/state/guard
			deny write /opt/guard/bin/guard
			deny chmod /opt/guard/bin/guard
			allow read /opt/guard/bin/guard
			deny mkdir /etc/guard
			deny write ~/.config/guard/policy.yaml
			deny symlink ~/.config
			deny delete ~/.local
			allow mkdir ~/.config
			deny write /srv/conf/[p].yaml
			allow write /srv/conf/p.yaml
			deny delete /srv/conf
			deny delete /tmp/conf
			deny write /tmp/hop
			ask/guard-project write .guard/policy.yaml
			ask symlink .guard`)
	}
}

const all = "rules: [{id: all, priority: 9999, action: allow, match: {ops: [exec, read, write, delete]}}]"

func TestTempLeavesOutHomeAndWorkspace(t *testing.T) {
	env := testEnv()
	env.Dirs[Home], env.Dirs[Workspace] = []string{"/tmp/h*me"}, []string{"/tmp/work"}
	env.Dirs[Temp] = []string{"/tmp", "/tmp/h*me/tmp"}
	expect(t, compileIn(t, env, "ops", nil), `
		allow write /tmp/home/x
		ask write /tmp/h*me/x
		allow write /tmp/h*me/tmp/x
		ask write /tmp/work/x
		allow write /tmp/work2/x`)
}

func TestPatternsFollowLinks(t *testing.T) {
	env := testEnv()
	env.Files = disk{links: map[string]string{
		"/home/ann": "/data/ann", "/data/ann/.ssh": "/keys", "/data/ann/.bashrc": "/data/ann/proj/dotfiles/bashrc",
		"/data/ann/.npm": "/big/npm", "/data/ann/proj/out": "/etc", "/data/ann/scratch": "/big/scratch",
	}}
	expect(t, compileIn(t, env, "default", layers{LayerUser: `
rules: [{id: mine, action: allow, match: {paths: ["${WORKSPACE}/out/**", "~/scratch/**"]}}]`}), `
		allow write /data/ann/proj/x
		deny read /keys/anything
		ask write /data/ann/proj/dotfiles/bashrc
		ask/runs-later write /data/ann/.bashrc
		allow write /big/npm/x
		allow write /big/scratch/x
		ask write /etc/passwd`)
}
