package approval

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/program"
)

// selectors holds, for some programs, the variables that choose what they act on.
var selectors = map[string]string{
	"aws terraform tofu":           "AWS_PROFILE AWS_REGION AWS_DEFAULT_REGION AWS_ENDPOINT_URL TF_WORKSPACE",
	"gcloud gsutil":                "CLOUDSDK_CORE_PROJECT CLOUDSDK_ACTIVE_CONFIG_NAME",
	"docker docker-compose podman": "DOCKER_HOST DOCKER_CONTEXT CONTAINER_HOST",
	"psql pg_restore":              "PGHOST PGPORT PGDATABASE PGSERVICE",
	"helm":                         "HELM_KUBECONTEXT HELM_NAMESPACE HELM_KUBEAPISERVER",
	"git":                          "GIT_DIR",
}

var clusterTools = strings.Fields("kubectl oc helm helmfile flux kapp istioctl velero")

// contexts says what the commands would act on, where their words do not.
func contexts(reading *program.Reading) (found []string) {
	for _, argv := range reading.Commands {
		name := baseName(argv[0])
		if slices.Contains(clusterTools, name) {
			found = append(found, clusterOf(argv, reading))
		}
		for programs, variables := range selectors {
			if !slices.Contains(strings.Fields(programs), name) {
				continue
			}
			for variable := range strings.FieldsSeq(variables) {
				if value, _ := program.LookupEnv(reading.Env, variable); value != "" {
					found = append(found, audit.MaskLine(variable+"="+value))
				}
			}
		}
	}
	slices.Sort(found)
	return slices.DeleteFunc(slices.Compact(found), func(context string) bool { return context == "" })
}

func clusterOf(argv []string, reading *program.Reading) string {
	list, _ := program.LookupEnv(reading.Env, "KUBECONFIG")
	if named := flagValue(argv, "--kubeconfig"); named != "" {
		list = named
	} else if list == "" {
		list = "~/.kube/config"
	}
	var files []string
	for file := range strings.SplitSeq(list, ":") {
		files = append(files, reading.Paths(file)...)
	}
	return audit.MaskLine(config.KubeContext(files, flagValue(argv, "--context", "--kube-context")))
}

func flagValue(argv []string, names ...string) (value string) {
	for i, arg := range argv {
		if name, joined, ok := strings.Cut(arg, "="); ok && slices.Contains(names, name) {
			value = joined
		} else if slices.Contains(names, arg) && i+1 < len(argv) {
			value = argv[i+1]
		}
	}
	return value
}

var expansion = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`) })

// variables returns the settings in a shell's environment that its line expands.
func variables(prog *policy.Program) (found []string) {
	line, _ := prog.PlainLine()
	for _, match := range expansion().FindAllStringSubmatch(line, -1) {
		if value, _ := program.LookupEnv(prog.Env, match[1]); value != "" {
			found = append(found, audit.Mask([]string{match[1] + "=" + value})...)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
