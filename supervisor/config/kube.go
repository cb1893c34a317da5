package config

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kubeFile is as much of a kubeconfig as says where a command goes.
type kubeFile struct {
	Current  string `yaml:"current-context"`
	Clusters []kubeCluster
	Contexts []kubeContext
}

type kubeCluster struct {
	Name    string
	Cluster struct{ Server string }
}

type kubeContext struct {
	Name    string
	Context struct{ Cluster, Namespace, User string }
}

// KubeContext describes a context of some kubeconfig files, or their current one.
// As for kubectl, the first file that defines a name has its way.
func KubeContext(files []string, name string) string {
	var all kubeFile
	for _, file := range files {
		var one kubeFile
		if data, err := readRegular(file); err == nil && yaml.Unmarshal(data, &one) == nil {
			all = kubeFile{cmp.Or(all.Current, one.Current), append(all.Clusters, one.Clusters...), append(all.Contexts, one.Contexts...)}
		}
	}
	if name = cmp.Or(name, all.Current); name == "" {
		return ""
	}
	facts := []string{"cluster " + name}
	if i := slices.IndexFunc(all.Contexts, func(c kubeContext) bool { return c.Name == name }); i >= 0 {
		context := all.Contexts[i].Context
		if i := slices.IndexFunc(all.Clusters, func(c kubeCluster) bool { return c.Name == context.Cluster }); i >= 0 {
			facts = append(facts, "at "+all.Clusters[i].Cluster.Server)
		}
		if context.User != "" {
			facts = append(facts, "as "+context.User)
		}
		facts = append(facts, "in namespace "+cmp.Or(context.Namespace, "default"))
	}
	return strings.Join(facts, " ")
}
