package tier

import (
	"strings"
	"testing"
)

func TestOtherSpellings(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"docker push", "docker image push", true},
		{"podman rmi", "podman image remove", true},
		{"docker rm", "docker container remove", true},
		{"docker ps", "docker container ls", true},
		{"docker build", "docker buildx build", true},
		{"npm publish", "npm pu", true},
		{"gcloud run deploy", "gcloud beta run deploy", true},
		{"terragrunt destroy", "terragrunt stack run destroy", true},
		{"oc drain", "oc adm drain", true},
		{"docker rm", "docker image rm", false},
		{"docker rm", "docker volume rm", false},
		{"docker container", "docker push", false},
		{"docker push", "docker image pull", false},
	} {
		for rule, line := range map[string]string{c.a: c.b, c.b: c.a} {
			subs, argv := strings.Fields(rule), strings.Fields(line+" x")
			if fit := Read(argv[0], argv[1:]).Spell(argv[0], subs[1:]); (fit == Yes) != c.same {
				t.Errorf("a rule for %q fits %q: %v", rule, line, fit)
			}
		}
	}
	if Read("cargo", []string{"+nightly", "publish"}).Spell("cargo", []string{"publish"}) != Yes {
		t.Error("a toolchain hides cargo's subcommand")
	}
}
