package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"guard/test/harness"
)

const (
	// A tool that only reads gets searchedFiles; one that writes, writtenFiles.
	searchedFiles = 10_000
	writtenFiles  = 2_000
	npmPackages   = 50
)

// afresh times a command that makes files, each time with those removed and no
// snapshot left.
func afresh(h *harness.Home, made []string, argv ...string) timer {
	return func(mode harness.Mode) time.Duration {
		for _, path := range made {
			check(os.RemoveAll(filepath.Join(h.Workspace, path)))
		}
		timed(h, harness.Bare, "guard", "prune", "--all")
		return timed(h, mode, argv...)
	}
}

func script(h *harness.Home, line string) { timed(h, harness.Bare, "sh", "-ec", line) }

func searching(files int) func(*harness.Home) timer {
	return func(h *harness.Home) timer {
		populate(h, "proj", files)
		return command(h, "/usr/bin/rg", "--count", "f9999", ".")
	}
}

// goProgram takes in some sixty packages of the standard library.
const goProgram = `package main

import (
	"encoding/json"
	"fmt"
	"os"
)

func main() { fmt.Println(json.NewEncoder(os.Stdout).Encode(os.Args)) }
`

func buildingGo(h *harness.Home) timer {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(err)
	check(h.Write("proj/go.mod", "module example\n\ngo 1.22\n", 0o644))
	check(h.Write("proj/main.go", goProgram, 0o644))
	h.Env = append(h.Env, "GOCACHE="+h.Workspace+"/.cache", "GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0")
	tool := strings.TrimSpace(string(root)) + "/bin/go"
	timed(h, harness.Bare, tool, "telemetry", "off")
	return afresh(h, []string{".cache", "example"}, tool, "build")
}

func repository(h *harness.Home, files int) {
	check(h.Write(".gitconfig", "[user]\nname = bench\nemail = bench@example.com\n[gc]\nauto = 0\n", 0o644))
	populate(h, "proj/src", files)
	// Git reads a file again if it is no older than the index.
	script(h, "find src -type f -exec touch -d yesterday {} +; git init -qb one; git add .; git commit -qm one")
}

func gitStatus(h *harness.Home) timer {
	repository(h, searchedFiles)
	return command(h, "/usr/bin/git", "status", "--short")
}

// gitCheckout goes to a branch on which every file differs.
func gitCheckout(h *harness.Home) timer {
	repository(h, writtenFiles)
	script(h, "git checkout -qb two; sed -i s/int/long/ src/*/*; git commit -qam two; git gc -q")
	run := afresh(h, nil, "/usr/bin/git", "checkout", "-q", "two")
	return func(mode harness.Mode) time.Duration {
		script(h, "git checkout -q one")
		return run(mode)
	}
}

func unpacking(h *harness.Home) timer {
	populate(h, "proj/src", writtenFiles)
	script(h, "tar cf src.tar src")
	return afresh(h, []string{"src"}, "tar", "xf", "src.tar")
}

func copying(h *harness.Home) timer {
	populate(h, "proj/src", writtenFiles)
	return afresh(h, []string{"copy"}, "cp", "-r", "src", "copy")
}

// installing takes its packages from archives in the project.
func installing(h *harness.Home) timer {
	archives := map[string]string{}
	for i := range npmPackages {
		name := fmt.Sprint("p", i)
		archives[name] = "file:vendor/" + name + ".tgz"
		populate(h, "proj/vendor/"+name, writtenFiles/npmPackages)
		check(h.Write("proj/vendor/"+name+"/package.json", fmt.Sprintf(`{"name": %q, "version": "1.0.0"}`, name), 0o644))
	}
	manifest, err := json.Marshal(map[string]map[string]string{"dependencies": archives})
	check(err)
	check(h.Write("proj/package.json", string(manifest), 0o644))
	check(h.Write(".npmrc", "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n", 0o644))
	script(h, "(cd vendor; for p in *; do tar czf $p.tgz $p; rm -r $p; done); npm install")
	return afresh(h, []string{"node_modules"}, "npm", "ci")
}
