// Package config finds and reads what a session's policy is made of: the
// files of each layer, the workspace, and the places that rules refer to.
//
// It runs no program, and imports nothing of guard but policy, audit and central.
package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/central"
)

// Options is what the command line says about the policy.
type Options struct {
	Profile   string
	Policies  []string
	Workspace string
	Labels    map[string]string
	// Session is the recorded session that is being replayed, if any.
	Session *Recorded
	// Now is the clock for hours, days and rates. If nil, the real one.
	Now func() time.Time
}

// Recorded is the setting of a past session. Its workspace need not exist any
// more; other options override both.
type Recorded struct {
	Workspace string
	Labels    map[string]string
}

// Config is a session's policy and its setting.
type Config struct {
	// Policy is the one at launch. Watch delivers later ones.
	Policy *policy.Policy
	// Workspace is a real path, or empty if there is none.
	Workspace string
	StateDir  string
	User      string
	Labels    map[string]string
	Settings  Settings
	// Notes are lines to say at launch.
	Notes []string

	options    Options
	adminDir   string
	centralDir string
	// startDir is the real path of where guard was started; for a replay, empty.
	startDir string
	userDir  string
	env      policy.Env
	files    *files
	// fixed holds the files that are read only once: the project's, and pipes.
	fixed []policy.Source
}

// The daemon's directories are closed to the tree even before they exist.
var daemonDirs = []string{"/var/lib/guard", "/run/guard"}

// Load reads the policy of a session that starts in the current directory.
func Load(options Options) (*Config, error) { return load(options, AdminDir, central.Dir) }

func load(options Options, adminDir, centralDir string) (*Config, error) {
	c := &Config{options: options, adminDir: adminDir, centralDir: centralDir, files: newFiles()}
	c.options.Policies = nil
	if options.Now == nil {
		c.options.Now = time.Now
	}
	for _, step := range []func() error{c.locate, func() error { return c.takePolicies(options.Policies) }, c.readProject} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	var err error
	if c.Settings, err = readSettings(c.userDir, adminDir); err != nil {
		return nil, err
	}
	c.protectAlerts()
	c.protectShipping()
	if c.Settings.Central != nil {
		c.protect(c.Settings.Central.Server.Files())
	}
	if c.Policy, c.Labels, err = c.compile(); err != nil {
		return nil, err
	}
	if err := c.checkAlertCommands(); err != nil {
		return nil, err
	}
	return c, nil
}

// locate finds the directories of the session, and its user.
func (c *Config) locate() error {
	home, err := homeDir()
	if err != nil {
		return err
	}
	if c.StateDir, err = StateDir(); err != nil {
		return err
	}
	binary, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find guard's own binary: %w", err)
	}
	realHome, _ := c.files.Resolve(home)
	if c.Workspace, err = findWorkspace(c.options.Workspace, realHome); err != nil {
		return err
	}
	if past := c.options.Session; past != nil {
		c.options.Labels = overlay(past.Labels, c.options.Labels)
		if c.options.Workspace == "" {
			c.Workspace = past.Workspace
		}
	} else if c.startDir, err = unix.Getwd(); err != nil && c.options.Workspace == "" {
		return fmt.Errorf("find the current directory: %w", err)
	}
	who := currentAccount()
	c.User = who.name
	dirs := places(home, c.files, os.Getenv)
	servers := &toolServers{home: home, getenv: os.Getenv, files: c.files}
	c.env = policy.Env{
		Dirs: dirs, Files: c.files, Servers: servers.of, IsUser: who.is, Environ: os.Environ(), Now: c.options.Now, Rates: &policy.Rates{},
		StateDirs: slices.Compact(append([]string{c.StateDir, dirs[policy.StateHome][0] + "/guard", home + "/.local/state/guard"}, daemonDirs...)),
		OwnFiles:  []string{binary, c.adminDir},
	}
	// The binary's path is real already; a link that started it counts too.
	if called, err := lookPath(os.Args[0]); err == nil {
		if resolved, _ := c.files.Resolve(called); resolved == binary {
			c.env.OwnFiles[0] = called
		}
	}
	for _, dir := range dirs[policy.ConfigHome] {
		c.env.OwnFiles = append(c.env.OwnFiles, dir+"/guard")
	}
	c.userDir = dirs[policy.ConfigHome][0] + "/guard"
	c.env.Account = c.accountEnv(who)
	if who.home != "" && who.home != home {
		c.env.StateDirs = append(c.env.StateDirs, who.home+"/.local/state/guard")
		c.env.OwnFiles = append(c.env.OwnFiles, who.home+"/.config/guard")
	}

	note := "there is no workspace here, in or above the home directory; start in a project, or name one with --workspace"
	if c.Workspace != "" {
		dirs[policy.Workspace] = []string{c.Workspace}
		dirs[policy.GitDir], note = gitDirs(c.Workspace)
		dirs[policy.GitHooks] = findGitHooks(dirs, os.Getenv)
	}
	c.findSecrets()
	c.env.Leads, c.env.IsNew = listings{}.leads, madeSince(time.Now())
	if note != "" {
		c.Notes = append(c.Notes, note)
	}
	return nil
}

func lookPath(name string) (string, error) {
	file, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(file)
}

// takePolicies notes the --policy files, and reads those that can be read only
// once, such as pipes.
func (c *Config) takePolicies(names []string) error {
	for _, name := range names {
		path, err := filepath.Abs(name)
		if err != nil {
			return err
		}
		if info, err := os.Stat(path); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeCharDevice) == 0 {
			c.options.Policies = append(c.options.Policies, path)
			c.env.OwnFiles = append(c.env.OwnFiles, path)
			continue
		}
		pipe, err := os.Open(path)
		if err != nil {
			return err
		}
		data, err := readAll(pipe)
		if err = errors.Join(err, pipe.Close()); err != nil {
			return err
		}
		file, err := policy.Parse(name, data)
		if err != nil {
			return err
		}
		c.fixed = append(c.fixed, policy.Source{Layer: policy.LayerFlags, File: file})
	}
	return nil
}

// compile reads the files that may change during a session, and makes a policy.
func (c *Config) compile() (*policy.Policy, map[string]string, error) {
	var sources []policy.Source
	var errs []error
	read := func(layer policy.Layer, path string) {
		data, err := c.files.Read(path)
		if absent(err) && layer != policy.LayerFlags {
			return
		}
		var file *policy.File
		if err == nil {
			file, err = policy.Parse(path, data)
		}
		sources, errs = append(sources, policy.Source{Layer: layer, File: file}), append(errs, err)
	}
	read(policy.LayerAdmin, c.adminDir+"/policy.yaml")
	var admin Settings
	errs = append(errs, admin.read(c.adminDir+settingsFile, c.files.Read, true))
	if admin.Central != nil {
		file, err := c.centralPolicy(admin.Central)
		sources, errs = append(sources, policy.Source{Layer: policy.LayerCentral, File: file}), append(errs, err)
	}
	read(policy.LayerUser, c.userDir+"/policy.yaml")
	for _, path := range c.options.Policies {
		read(policy.LayerFlags, path)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, nil, err
	}
	env, account := c.env, *c.env.Account
	env.Account = &account
	c.label(&env, admin.Labels)
	compiled, err := policy.Compile(append(sources, c.fixed...), c.options.Profile, env)
	return compiled, env.Labels, err
}

func overlay(under, over map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, under)
	maps.Copy(labels, over)
	return labels
}
