package policy

// claudePlaces says whose changes are kept among Claude Code's files. Of its own, only
// those are to what a person or the model writes there. The rule claude-housekeeping
// names the places that nobody's are kept in.
var claudePlaces = []struct {
	place
	variable Variable
	names    []string
}{
	{place{from: ByCommand, authored: claudeAuthored}, ClaudeDir, []string{""}},
	{place{from: ByCommand}, Home, []string{"/.claude.json*"}},
	{place{from: byNobody}, ClaudeDir, []string{"/shell-snapshots", "/session-env", "/rm-guard", "/debug", "/cache", "/statsig", "/telemetry", "/ide", "/plugins/store"}},
	{place{from: byNobody}, Home, []string{"/.claude.lock"}},
	{place{from: byNobody}, CacheHome, []string{"/claude", "/claude-cli-nodejs"}},
	{place{from: byNobody}, StateHome, []string{"/claude"}},
	{place{from: byNobody}, DataHome, []string{"/claude"}},
}

// The directories themselves are left out, since it makes some of them unasked.
const claudeAuthored = "/{*.{md,sh,py,js},settings.json,settings.local.json,keybindings.json," +
	"{skills,agents,commands,hooks,rules,output-styles,agent-memory,projects/*/memory}/**/*}"
