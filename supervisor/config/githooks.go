package config

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"guard/policy"
)

// hookNames match git's hooks, for a hooks directory that holds the whole workspace.
var hookNames = strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
	commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
	reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change`)

// maxIncludeDepth is git's own limit.
const maxIncludeDepth = 10

// gitHooks gathers the places outside .git/hooks from which git takes code for the
// workspace. It heeds every value and every conditional include, since another
// branch or shell may choose another.
type gitHooks struct {
	workspace, home string
	found           []string
}

// findGitHooks returns each directory that core.hooksPath names, the files that hooks
// link to, and the files that git's configuration includes.
// Preconditions: dirs has a workspace.
func findGitHooks(dirs map[policy.Variable][]string, env environment) []string {
	g := gitHooks{workspace: dirs[policy.Workspace][0]}
	if homes := dirs[policy.Home]; len(homes) > 0 {
		g.home = homes[0]
	}
	configs := []string{"/etc/gitconfig", g.home + "/.gitconfig"}
	for _, dir := range dirs[policy.ConfigHome] {
		configs = append(configs, dir+"/git/config")
	}
	for _, dir := range dirs[policy.GitDir] {
		configs = append(configs, dir+"/config", dir+"/config.worktree")
		g.addLinked(dir + "/hooks")
	}
	if own := gitPointer(g.workspace); own != "" {
		configs = append(configs, own+"/config.worktree")
	}
	for _, file := range configs {
		g.read(file, 0)
	}
	for _, name := range []string{"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"} {
		g.take("include.path", env(name), g.workspace, 0)
	}
	for i := 0; env("GIT_CONFIG_KEY_"+strconv.Itoa(i)) != ""; i++ {
		g.take(strings.ToLower(env("GIT_CONFIG_KEY_"+strconv.Itoa(i))), env("GIT_CONFIG_VALUE_"+strconv.Itoa(i)), g.workspace, 0)
	}
	return g.found
}

func (g *gitHooks) read(file string, depth int) {
	data, _ := readRegular(file)
	settings, _ := policy.GitSettings(data) // git runs nothing with a file that it cannot read
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		g.take(key, value, filepath.Dir(file), depth)
	}
}

// take heeds one setting of a file in dir.
func (g *gitHooks) take(key, value, dir string, depth int) {
	switch {
	case value == "" || value == os.DevNull:
	case key == "core.hookspath":
		hooks := g.absolute(value, g.workspace)
		g.addLinked(hooks)
		if resolved, _ := filepath.EvalSymlinks(hooks); resolved == "" || !policy.Within(g.workspace, resolved) {
			g.add(hooks)
			return
		}
		for _, name := range hookNames {
			g.add(filepath.Join(hooks, name))
		}
	case key == "include.path", strings.HasPrefix(key, "includeif.") && strings.HasSuffix(key, ".path"):
		if file := g.absolute(value, dir); depth < maxIncludeDepth && g.add(file) {
			g.read(file, depth+1)
		}
	}
}

// addLinked adds the files that the hooks in dir are links to.
func (g *gitHooks) addLinked(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink && slices.Contains(hookNames, entry.Name()) {
			g.add(filepath.Join(dir, entry.Name()))
		}
	}
}

// add reports whether the path is new. The policy follows the links in it.
func (g *gitHooks) add(path string) bool {
	if slices.Contains(g.found, path) {
		return false
	}
	g.found = append(g.found, path)
	return true
}

func (g *gitHooks) absolute(path, dir string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(g.home, rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
