package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guard/policy"
	"guard/supervisor/secret"
)

// A move is a variable that puts a tool's secret elsewhere.
type move struct {
	// usual is where the profiles expect it. With a closing slash it is a directory.
	root  policy.Variable
	usual string
	// inside is its place in the directory that the variable names, if that is not the secret itself.
	inside string
}

var moves = map[string][]move{
	"KUBECONFIG":                     {{policy.Home, "/.kube/config", ""}},
	"AWS_SHARED_CREDENTIALS_FILE":    {{policy.Home, "/.aws/credentials", ""}},
	"AWS_WEB_IDENTITY_TOKEN_FILE":    {{policy.Home, "/.aws/credentials", ""}},
	"AZURE_CONFIG_DIR":               {{policy.Home, "/.azure/", ""}},
	"CLOUDSDK_CONFIG":                {{policy.ConfigHome, "/gcloud/", ""}},
	"GOOGLE_APPLICATION_CREDENTIALS": {{policy.ConfigHome, "/gcloud/application_default_credentials.json", ""}},
	"TF_CLI_CONFIG_FILE":             {{policy.Home, "/.terraformrc", ""}},
	"GH_CONFIG_DIR":                  {{policy.ConfigHome, "/gh/hosts.yml", "/hosts.yml"}},
	"GLAB_CONFIG_DIR":                {{policy.ConfigHome, "/glab-cli/config.yml", "/config.yml"}},
	"NETRC":                          {{policy.Home, "/.netrc", ""}},
	"GNUPGHOME":                      {{policy.Home, "/.gnupg/private-keys-v1.d/", "/private-keys-v1.d"}, {policy.Home, "/.gnupg/secring.gpg", "/secring.gpg"}},
	"PASSWORD_STORE_DIR":             {{policy.Home, "/.password-store/", ""}},
	"RCLONE_CONFIG":                  {{policy.ConfigHome, "/rclone/rclone.conf", ""}},
	"PGPASSFILE":                     {{policy.Home, "/.pgpass", ""}},
	"DOCKER_CONFIG":                  {{policy.Home, "/.docker/config.json", "/config.json"}},
	"REGISTRY_AUTH_FILE":             {{policy.ConfigHome, "/containers/auth.json", ""}},
	"NPM_CONFIG_USERCONFIG":          {{policy.Home, "/.npmrc", ""}},
	"GRADLE_USER_HOME":               {{policy.Home, "/.gradle/gradle.properties", "/gradle.properties"}},
	"ANTHROPIC_CONFIG_DIR":           {{policy.ConfigHome, "/anthropic/credentials/", "/credentials"}, {policy.ConfigHome, "/anthropic/credentials.lock/", "/credentials.lock"}},
}

// secretVariables end the names of any tool's variables for a secret, before _FILE or _PATH.
var secretVariables = []string{"CREDENTIALS", "TOKEN", "SECRET", "SECRETS", "PASSWORD", "_KEY"}

// findSecrets tells the policy where secrets have gone, and how to know one.
func (c *Config) findSecrets() {
	c.env.Secret = secretFinder(&c.env, c.env.Account.Dirs, secret.Umask()).Examine
	// The user's variables would have a say in whose secret a file is, and their umask in whether it is one.
	c.env.Account.Secret = secretFinder(c.env.Account, nil, 0).Examine
	c.env.Moved = movedSecrets(c.env.Environ, c.env.Dirs)
	// As with all links, one that the tree makes later moves nothing at a reload.
	known := map[[2]string][]policy.Alias{}
	c.env.Links = func(dir, glob string) []policy.Alias {
		links, listed := known[[2]string{dir, glob}]
		if !listed {
			links = linksIn(dir, glob)
			known[[2]string{dir, glob}] = links
		}
		return links
	}
}

// secretFinder returns a finder for the directories of an Env, and some more.
func secretFinder(env *policy.Env, more map[policy.Variable][]string, umask uint64) *secret.Finder {
	resolved := func(variables ...policy.Variable) (dirs []string) {
		for _, variable := range variables {
			for _, dir := range slices.Concat(more[variable], env.Dirs[variable]) {
				if dir, _ = env.Files.Resolve(dir); !slices.Contains(dirs, dir) {
					dirs = append(dirs, dir)
				}
			}
		}
		return dirs
	}
	return secret.NewFinder(resolved(policy.Home), resolved(policy.ConfigHome, policy.DataHome, policy.StateHome), umask)
}

func movedSecrets(environ []string, dirs map[policy.Variable][]string) (aliases []policy.Alias) {
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		name = strings.ToUpper(name)
		if moves[name] == nil && filepath.IsAbs(value) && namesSecret(name) {
			if info, err := os.Stat(value); err == nil && info.Mode().IsRegular() {
				aliases = append(aliases, policy.Alias{Name: "/run/secrets/" + name, Target: value})
			}
		}
		for _, m := range moves[name] {
			for _, place := range filepath.SplitList(value) {
				target, err := filepath.Abs(place + m.inside)
				usual, directory := strings.CutSuffix(m.usual, "/")
				// /dev/null is the usual way to have none.
				if info, missing := os.Stat(target); place != "" && err == nil && (missing != nil || info.Mode().IsRegular() || directory && info.IsDir()) {
					aliases = append(aliases, policy.Alias{Name: dirs[m.root][0] + usual, Target: target, Directory: directory})
				}
			}
		}
	}
	return aliases
}

func namesSecret(variable string) bool {
	variable = strings.TrimSuffix(strings.TrimSuffix(variable, "_FILE"), "_PATH")
	return !strings.Contains(variable, "PUB") && slices.ContainsFunc(secretVariables, func(end string) bool { return strings.HasSuffix(variable, end) })
}

// linksIn returns the links to files and directories among the entries that a glob
// matches. For ** it goes one directory further: deeper lie a tool's programs and caches.
func linksIn(dir, glob string) (links []policy.Alias) {
	entries, _ := os.ReadDir(dir) // what guard cannot list, the tree cannot
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		if entry.IsDir() && glob == "**" {
			links = append(links, linksIn(name, "*")...)
		}
		if matches, _ := filepath.Match(glob, entry.Name()); !matches || entry.Type() != fs.ModeSymlink {
			continue
		}
		if info, err := os.Stat(name); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
			links = append(links, policy.Alias{Name: name, Target: name, Directory: info.IsDir()})
		}
	}
	return links
}
