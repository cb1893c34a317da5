package config

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"guard/policy"
)

// servers implements policy.Env.Servers. It reads a tool's files once, so that a
// reload takes up nothing that the session has added to them.
func (c *Config) servers(tool policy.Tool, writable func(string) bool) policy.Servers {
	if known, ok := c.knownServers[tool]; ok {
		return known
	}
	// A file that cannot be used names no server, which only leaves a question.
	read := func(path string) string {
		resolved, hops := c.files.Resolve(path)
		doubted := !filepath.IsAbs(path) || writable(resolved)
		for _, hop := range hops {
			doubted = doubted || writable(hop.Link)
		}
		if doubted {
			return ""
		}
		data, _ := readRegular(resolved)
		return string(data)
	}
	switch home := c.env.Dirs[policy.Home][0]; tool {
	case policy.Kubernetes:
		c.knownServers[tool] = clusters(home, read)
	case policy.SSH:
		c.knownServers[tool] = sshServers(home, read)
	}
	return c.knownServers[tool]
}

// clusters returns the servers in the user's kubeconfig.
func clusters(home string, read func(path string) string) (servers policy.Servers) {
	for _, path := range filepath.SplitList(cmp.Or(os.Getenv("KUBECONFIG"), home+"/.kube/config")) {
		var kubeconfig kubeFile
		if yaml.Unmarshal([]byte(read(path)), &kubeconfig) != nil {
			continue
		}
		for _, entry := range kubeconfig.Clusters {
			url := entry.Cluster.Server
			if !strings.Contains(url, "://") {
				url = "https://" + url
			}
			if e, err := policy.ParseEndpoint(url); err == nil {
				servers.Listed = append(servers.Listed, e)
			}
		}
	}
	return servers
}
