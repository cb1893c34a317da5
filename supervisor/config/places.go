package config

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"guard/policy"
)

// StateDir returns the directory of the log, grants, snapshots and keys. It
// may not exist yet.
func StateDir() (string, error) {
	if dir := os.Getenv("GUARD_STATE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	home, err := homeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(envDir("XDG_STATE_HOME", home+"/.local/state"), "guard"), nil
}

func homeDir() (string, error) {
	if home := envDir("HOME", ""); home != "" {
		return home, nil
	}
	account, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("find the home directory: %w; set HOME", err)
	}
	return account.HomeDir, nil
}

// An environment gives the values of variables.
type environment func(name string) string

// noVariables is the environment of a user who has set nothing.
func noVariables(name string) string {
	if name == "PATH" {
		return "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	}
	return ""
}

// envDir is dir in guard's own environment.
func envDir(name, fallback string) string { return environment(os.Getenv).dir(name, fallback) }

// dir returns the directory that a variable names. As in the XDG
// specification, a relative one counts as unset.
func (env environment) dir(name, fallback string) string {
	if dir := env(name); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return fallback
}

// ownDirs returns the directories that a variable of the XDG specification
// stands for: the one in force, and the default, which other programs may
// still use.
func (env environment) ownDirs(name, fallback string) []string {
	return slices.Compact([]string{env.dir(name, fallback), fallback})
}

// searchPath returns the absolute directories on PATH.
func (env environment) searchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(env("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// cachedTools keep what they can fetch or build again, each in a directory of
// its name under XDG_CACHE_HOME.
var cachedTools = []string{
	"go-build", "gopls", "goimports", "golangci-lint", "staticcheck", "pip", "uv", "pypoetry/cache", "pypoetry/artifacts",
	"black", "pylint", "matplotlib", "yarn", "pnpm", "node-gyp", "typescript", "deno", "ccache", "sccache", "zig",
	"composer", "fontconfig",
}

var systemTemp = []string{"/tmp", "/var/tmp", "/dev/shm"}

// places gives the directories of the policy's variables, but for those of
// the workspace.
func places(home string, files *files, env environment) map[policy.Variable][]string {
	cache, data := env.dir("XDG_CACHE_HOME", home+"/.cache"), env.dir("XDG_DATA_HOME", home+"/.local/share")
	cargo, gopath := env.dir("CARGO_HOME", home+"/.cargo"), home+"/go"
	if first, _, _ := strings.Cut(env("GOPATH"), ":"); filepath.IsAbs(first) {
		gopath = filepath.Clean(first)
	}
	caches := []string{
		env.dir("GOMODCACHE", gopath+"/pkg/mod"), gopath + "/pkg/sumdb", env.dir("npm_config_cache", home+"/.npm"),
		cargo + "/registry", cargo + "/git", data + "/pnpm/store", home + "/.bun/install/cache",
		home + "/.m2/repository", home + "/.gradle/caches",
	}
	for _, name := range []string{"GOCACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR", "CCACHE_DIR", "CARGO_TARGET_DIR"} {
		caches = append(caches, env.dir(name, ""))
	}
	for _, tool := range cachedTools {
		caches = append(caches, cache+"/"+tool)
	}
	// A variable such as TMPDIR=$HOME must not throw the home directory open.
	realHome, _ := files.Resolve(home)
	narrow := func(dirs ...string) []string {
		return slices.DeleteFunc(dirs, func(dir string) bool {
			resolved, _ := files.Resolve(dir)
			return dir == "" || policy.Within(realHome, resolved)
		})
	}
	return map[policy.Variable][]string{
		policy.Home:       {home},
		policy.Temp:       append(narrow(env.dir("TMPDIR", "")), systemTemp...),
		policy.SearchPath: env.searchPath(),
		policy.ConfigHome: env.ownDirs("XDG_CONFIG_HOME", home+"/.config"),
		policy.CacheHome:  {cache},
		policy.DataHome:   {data},
		policy.StateHome:  {env.dir("XDG_STATE_HOME", home+"/.local/state")},
		policy.RuntimeDir: {env.dir("XDG_RUNTIME_DIR", "/run/user/"+strconv.Itoa(os.Getuid()))},
		policy.CargoHome:  {cargo},
		policy.GoPath:     {gopath},
		policy.ToolCaches: narrow(caches...),
		policy.SSHAgent:   narrow(env.dir("SSH_AUTH_SOCK", "")),
		policy.ClaudeDir:  narrow(env.ownDirs("CLAUDE_CONFIG_DIR", home+"/.claude")...),
	}
}
