package policy

import "testing"

func TestABroadAllowLeavesProtectionsInPlace(t *testing.T) {
	expect(t, compile(t, "default", `
rules:
  - {id: lib, action: allow, match: {paths: [~/src/lib/**, ~/src/lib/.env.test, ~/src/flat/*, "**/*.json"]}}
  - {id: hooks, priority: -1, action: allow, match: {paths: ~/src/lib/sub/.git/hooks/**}}
  - {id: home, priority: -2, action: allow, match: {ops: read, paths: ~/**}}
  - {id: aws, action: allow, match: {ops: read, commands: deploy, paths: [~/.aws/**, ~/.config/**]}}
  - {id: kube, action: ask, match: {paths: ~/.kube}}
  - {id: pgpass, action: ask, match: {paths: ~/.pgpass}}`), `
		allow/lib write ~/src/lib/main.go
		allow/lib delete ~/src/lib/main.go
		allow/lib write ~/src/lib/.git/index
		ask write ~/src/lib/.git/hooks/pre-commit
		ask delete ~/src/lib/.git/hooks/pre-commit by git checkout
		allow delete ~/src/lib/.git/hooks/pre-commit by rm -r ~/src/lib
		ask write ~/src/lib/.mcp.json
		ask write ~/.claude/settings.json
		deny read ~/src/lib/.env
		deny read ~/src/flat/.env
		allow/lib read ~/src/lib/.env.test
		allow write ~/src/lib/sub/.git/hooks/pre-commit
		deny read ~/.ssh/id_rsa
		ask/secrets-ssh read ~/.ssh/id_rsa by ssh host
		allow/aws read ~/.aws/credentials by deploy
		deny read ~/.aws/credentials by cat
		deny read ~/.config/gh/hosts.yml by deploy
		deny read ~/.kube/config
		ask/pgpass read ~/.pgpass`)

	expect(t, compile(t, "default", `rules: [{id: x, action: allow, match: {paths: [~/.ssh/**, "**/.env*", ~/.bashrc]}}]`), `
		allow read ~/.ssh/id_rsa
		allow read ~/src/lib/.env
		allow write ~/.bashrc`)
}

func TestAnAdminsBroadAllowLeavesTheirProfilesProtections(t *testing.T) {
	p := compileIn(t, testEnv(), "observe", layers{LayerAdmin: "{profile: default, rules: [{id: x, action: allow, match: {paths: ~/**}}]}"})
	expect(t, p, `
		allow write ~/x
		ask write ~/.bashrc
		deny read ~/.ssh/id_rsa`)
}
