package config

import (
	"cmp"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"guard/policy"
)

// toolServers finds the servers in the configuration of a home's tools.
type toolServers struct {
	home   string
	getenv environment
	files  *files
	known  map[policy.Tool]policy.Servers
}

// of implements policy.Env.Servers. It reads a tool's files once, so that a
// reload takes up nothing that the session has added to them.
func (t *toolServers) of(tool policy.Tool, writable func(string) bool) policy.Servers {
	if known, ok := t.known[tool]; ok || t.home == "" {
		return known
	}
	if t.known == nil {
		t.known = map[policy.Tool]policy.Servers{}
	}
	// A file that cannot be used names no server, which only leaves a question.
	read := func(path string) string {
		resolved, hops := t.files.Resolve(path)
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
	switch tool {
	case policy.Kubernetes:
		t.known[tool] = clusters(cmp.Or(t.getenv("KUBECONFIG"), t.home+"/.kube/config"), read)
	case policy.SSH:
		t.known[tool] = sshServers(t.home, read)
	}
	return t.known[tool]
}

// clusters returns the servers in the user's kubeconfig.
func clusters(kubeconfigs string, read func(path string) string) (servers policy.Servers) {
	for _, path := range filepath.SplitList(kubeconfigs) {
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
