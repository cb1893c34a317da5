package config

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"guard/policy"
)

// hostZoneFile is the host's time zone, on which TZ has no say.
const hostZoneFile = "/etc/localtime"

// accountEnv returns what the admin's layers go by: the session as it would be with no
// variable, flag or link of the user's. Preconditions: c.env and c.Workspace are set.
func (c *Config) accountEnv(who account) *policy.Env {
	home, _ := c.files.Resolve(who.home)
	resolver := newFiles()
	env := &policy.Env{Files: accountFiles{resolver, c.files}, IsUser: who.is}
	resolver.follows = func(link string) bool {
		var stat unix.Stat_t
		own := unix.Lstat(link, &stat) != nil || stat.Uid != 0 && int(stat.Uid) == os.Getuid()
		return !own && (who.home == "" || !policy.Within(link, home))
	}
	if who.home != "" {
		env.Dirs = places(home, resolver, noVariables)
	} else {
		env.Dirs = map[policy.Variable][]string{policy.Temp: systemTemp}
	}
	if workspace := c.accountWorkspace(home); workspace != "" {
		env.Dirs[policy.Workspace] = []string{workspace}
		env.Dirs[policy.GitDir], _ = gitDirs(workspace)
		env.Dirs[policy.GitHooks] = findGitHooks(env.Dirs, noVariables)
	}
	zone := hostZone()
	env.Now = func() time.Time { return c.options.Now().In(zone) }
	env.Servers = (&toolServers{home: who.home, getenv: noVariables, files: resolver}).of
	return env
}

// accountWorkspace returns the project in which guard was started. Only where there is
// none does a named one count, as if guard had been started there.
func (c *Config) accountWorkspace(home string) string {
	if c.startDir != "" {
		if here, err := findWorkspace("", home); err == nil && mayBeProject(here, home) {
			return here
		}
	}
	if !mayBeProject(c.Workspace, home) {
		return ""
	}
	return c.Workspace
}

// mayBeProject is false for the home and above, and for a tool's hidden directory
// in it, such as ~/.local, unless that is a repository.
func mayBeProject(dir, home string) bool {
	if home != "" && strings.HasPrefix(dir, home+"/.") {
		return isRepository(dir+"/.git") || gitPointer(dir) != ""
	}
	return dir != "" && !policy.Within(home, dir)
}

// hostZone is UTC where the host names none, as for the C library.
func hostZone() *time.Location {
	data, _ := readRegular(hostZoneFile)
	if zone, err := time.LoadLocationFromTZData("Local", data); err == nil {
		return zone
	}
	return time.UTC
}

// accountFiles resolves paths by itself, and reads files through the session's, which
// notes them for Watch.
type accountFiles struct {
	*files
	session *files
}

// Read implements policy.Files.
func (f accountFiles) Read(path string) ([]byte, error) { return f.session.Read(path) }
