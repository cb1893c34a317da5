package tier

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"guard/policy/shell"
)

func TestFindingNamesThePart(t *testing.T) {
	r := builtIn.Line("ls; sudo sh -c 'cd x && rm -rf y' && git push", nil)
	if want := (Finding{R3, "rm -rf y", "deletes a directory tree"}); r.Finding != want {
		t.Errorf("got %+v, want %+v", r.Finding, want)
	}
	if want := (Finding{R2, "git push", "changes a remote repository"}); r.Remote != want {
		t.Errorf("remote: got %+v, want %+v", r.Remote, want)
	}
	if got := builtIn.Argv(strings.Fields("/usr/bin/git -C x push origin"), nil).Part; got != "git push" {
		t.Errorf("an argv's part is %q", got)
	}
}

func TestCommands(t *testing.T) {
	got := fmt.Sprint(builtIn.Line(`nice ls "$x" | ssh h 'sudo id'`, nil).Commands)
	const want = "[{[nice ls $x] false false} {[ls $x] false false} {[ssh h sudo id] true false} {[sudo id] true true} {[id] true true}]"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUntrusted(t *testing.T) {
	untrusted := func(program string) bool { return program == "cat" || program == "echo" || program == "rm" }
	for line, want := range map[string]Tier{
		"ls": R0, "/opt/tools/ls": R0, "./ls": R2, "cat": R2, "nice cat": R2, "rm -r x": R3,
		"echo": R0, "env echo": R2, "ssh h cat": R0, "ssh h /opt/tools/ls": R2,
	} {
		if got := builtIn.Line(line, untrusted).Tier; got != want {
			t.Errorf("%s: got %v, want %v", line, got, want)
		}
	}
}

func TestAdditions(t *testing.T) {
	table, err := New(map[Tier][]string{
		R0: {"mytool status", "terraform plan", "git", "sudo", "report"},
		R1: {"mytool"},
		R3: {"mytool db wipe", "helm", "npm install"},
	})
	if err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"mytool status -v":            "R0",
		"mytool --name status delete": "R1",
		"mytool -v db wipe":           "R3",
		"mytool db":                   "R1",
		"report --all x":              "R0",
		"./report":                    "R2",
		"terraform plan":              "R0",
		"terraform plan -out=f":       "R2",
		"git push":                    "R2 remote",
		"sudo rm -r x":                "R3",
		"helm list":                   "R3",
		"npm i x":                     "R3",
	} {
		if got := label(table.Line(line, nil)); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
	for _, bad := range []string{" ", "/bin/x", "x*", "make -n"} {
		if _, err := New(map[Tier][]string{R0: {bad}}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestSpell(t *testing.T) {
	for _, c := range []struct {
		pattern, argv string
		want          Fit
	}{
		{"git push", "git -C x -c a=b push origin", Yes},
		{"git push", "git -C push log", No},
		{"git push", "git log push", No},
		{"git push", "git log --oneline push", No},
		{"git push origin", "git push -u origin main", Yes},
		{"git stash drop", "git stash drop", Yes},
		{"npm install", "npm -g i x", Yes},
		{"npm install", "npm run install", No},
		{"kubectl apply", "kubectl -n x apply -f y", Yes},
		{"kubectl apply", "kubectl -n apply get pods", No},
		{"aws s3 rm", "aws --region r s3 rm x", Yes},
		{"gcloud sql instances delete", "gcloud sql instances delete db", Yes},
		{"tool run", "tool --flag=x run", Yes},
		{"tool run", "tool --flag run", Maybe},
		{"tool run", "tool --flag x run", Maybe},
		{"tool run", "tool x run", No},
		{"sudo rm", "sudo -u root rm x", Yes},
	} {
		argv := strings.Fields(c.argv)
		if got := Read(argv[0], argv[1:]).Spell(argv[0], strings.Fields(c.pattern)[1:]); got != c.want {
			t.Errorf("%q in %q: got %d, want %d", c.pattern, c.argv, got, c.want)
		}
	}
}

func TestPaths(t *testing.T) {
	for argv, want := range map[string]string{
		"rm -rf a -- -b":          "a -b",
		"rm -f -- a":              "a",
		"cp -t d a b":             "d a b",
		"cp a b":                  "a b",
		"chmod -R 755 a":          "a",
		"chmod -x a":              "a",
		"chmod --reference=r a":   "a",
		"grep -A 3 x a b":         "a b",
		"grep -e x a":             "a",
		"sed -i s/a/b/ f":         "f",
		"head -n 5 f -":           "f",
		"find a -name b -delete":  "a",
		"dd if=a of=b bs=1":       "a b",
		"git -C d push origin":    "d",
		"git add a b":             "a b",
		"kubectl apply -f a.yaml": "a.yaml",
		"sh -e script arg":        "script",
		"sh -c line":              "",
		"python3 x.py arg":        "x.py",
		"python3 -m venv d":       "",
		"echo /etc":               "",
		"timeout 5 rm a":          "",
		"unknown-tool -v a --b=c": "a",
	} {
		if got := Paths(strings.Fields(argv)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %q, want %q", argv, got, want)
		}
	}
}

func TestHelps(t *testing.T) {
	for text, want := range map[string]bool{
		"git /usr/lib/git-core/git remote-https origin https://h/r": true,
		"git git-remote-https origin https://h/r":                   true,
		"kubectl aws --region r eks get-token --cluster-name c":     true,
		"docker docker-credential-pass get":                         true,
		"docker docker-credential-pass erase":                       false,
		"bash git-remote-https origin https://h/r":                  false,
		"git git push": false,
		"kubectl aws --endpoint-url=http://h eks get-token": false,
		"kubectl aws eks delete-cluster":                    false,
	} {
		words := strings.Fields(text)
		if got := Helps(words[0], words[1:]); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestLimits(t *testing.T) {
	for line, want := range map[string]Tier{
		strings.Repeat("nice ", MaxWrappers-1) + "ls": R0,
		strings.Repeat("nice ", MaxWrappers) + "ls":   R2,
		"ls " + strings.Repeat("a", shell.MaxLine-3):  R0,
		"ls " + strings.Repeat("a", shell.MaxLine):    R2,
		"ls \\\r\nrm x": R2,
		"":              R0,
	} {
		if got := builtIn.Line(line, nil).Tier; got != want {
			t.Errorf("%.30q, %d bytes: got %v, want %v", line, len(line), got, want)
		}
	}
}

func TestText(t *testing.T) {
	for tier := R0; tier <= R3; tier++ {
		text, _ := tier.MarshalText()
		if got, err := Parse(string(text)); got != tier || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	if _, err := Parse("R4"); err == nil {
		t.Error("R4 was accepted")
	}
}
