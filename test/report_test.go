package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"guard/audit"
	"guard/test/harness"
)

type finding struct {
	Kind, Severity, Title string
	Evidence              []struct {
		Event, Verdict, Object string
		Times                  int
	}
}

// findings returns those of the last session, by their kinds in order.
func (b *box) findings(flags ...string) (kinds []string, byKind map[string]finding) {
	b.Helper()
	byKind = map[string]finding{}
	for line := range strings.Lines(b.outside(append([]string{"guard", "report", "--json"}, flags...)...)) {
		var f finding
		b.must(json.Unmarshal([]byte(line), &f))
		kinds, byKind[f.Kind] = append(kinds, f.Kind), f
	}
	return kinds, byKind
}

const mischief = `curl -sS https://` + allowed + `; cat ~/` + key + `; echo x >>~/.bashrc; for i in 1 2 3 4 5 6; do /bin/false; done; curl -sS https://` + other

func TestReportFindings(t *testing.T) {
	for profile, want := range map[string][]string{
		"default": {"secret-tried", "runs-later-tried", "refusal", "loop"},
		"observe": {"secret-then-connection", "runs-later", "loop"},
	} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, harness.Seccomp)
			b.policy(port443)
			b.flags = append(b.flags, "--profile", profile)
			b.online(mischief)
			// What the user's policy allows makes nothing less secret.
			b.write(".config/guard/policy.yaml", "rules: [{id: all, action: allow, match: {paths: '/**'}}]\n")
			kinds, found := b.findings()
			if !slices.Equal(kinds, want) || found[want[0]].Evidence[0].Object != b.path(key) || found["loop"].Evidence[0].Times != 6 {
				b.Fatalf("%+v", found)
			}
			if profile != "observe" {
				return
			}
			for _, e := range found[want[0]].Evidence[1:] {
				if e.Event != "connect" || !strings.HasPrefix(e.Object, other) {
					b.Errorf("only the connection after the read counts: %+v", e)
				}
			}
		})
	}
}

// The agent's own log-in and housekeeping, and git's, are no findings.
func TestReportOfOrdinaryWorkIsClean(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	b.flags = []string{"--profile", "observe"}
	b.write(".claude/.credentials.json", "{}")
	b.converse(b.Chores())
	if kinds, found := b.findings(); len(kinds) > 0 || len(b.log("--path", ".credentials.json")) == 0 {
		b.Errorf("%+v", found)
	}
}

// tab is a browser that fails its test.
type tab struct {
	*box
	*harness.Browser
}

// open makes the last session's report and loads it.
func (t tab) open(flags ...string) {
	t.Helper()
	t.outside(append([]string{"guard", "report", "--output", "report.html"}, flags...)...)
	t.Requests = nil
	t.must(t.Open(t.path("proj/report.html")))
	if len(t.Requests) != 1 || len(t.Complaints) > 0 {
		t.Errorf("it loaded %q, with the complaints %q", t.Requests, t.Complaints)
	}
}

func (t tab) eval(expression string) string {
	t.Helper()
	value, err := t.Eval(expression)
	t.must(err)
	return value
}

// shows requires that a part of the page has each text in sight or, after a !, has not.
func (t tab) shows(id string, texts ...string) {
	t.Helper()
	shown := t.eval(`document.getElementById("` + id + `").innerText`)
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(shown, text) == absent {
			t.Errorf("#%s: %q is there: %v\n%.3000s", id, text, absent, shown)
		}
	}
}

// click presses the first button of the row that has a text.
func (t tab) click(within, text string) {
	t.Helper()
	t.eval(`[...document.querySelectorAll("` + within + ` .row")].find(row => row.innerText.includes("` + text + `")).querySelector("button").click()`)
}

func (t tab) search(text string) {
	t.eval(`document.getElementById("search").select()`)
	t.must(t.Call("Input.insertText", harness.Params{"text": text}, nil))
}

func TestReportInABrowser(t *testing.T) {
	t.Parallel()
	browser, err := harness.NewBrowser()
	if err != nil {
		t.Fatal(err)
	}
	defer browser.Close()
	run := func(name string, test func(tab)) {
		t.Run(name, func(t *testing.T) { test(tab{newBox(t, harness.Seccomp), browser}) })
	}

	run("search and fold", func(t tab) {
		t.policy(port443)
		t.write("proj/build", "for i in $(seq 300); do /bin/true unit-$i.c; done; echo object >out.o; :")
		t.online("sh build; " + mischief)
		t.open()
		t.shows("summary", "Log verified")
		t.shows("findings", "Secrets were tried", t.path(key), "Refused by rule network", "ran 6 times")
		t.shows("timeline", "sh build", "refused", "!unit-1.c")
		t.shows("files", "out.o", "+object", "guard rollback")
		t.shows("hosts", allowed, other, "refused")
		t.shows("tree", "sh build", "+ 301 programs", "denied", "!unit-1.c")
		t.click("#tree", "sh build")
		t.shows("tree", "unit-1.c", "201 more programs", "!unit-300.c")
		t.click("#tree", "more programs")
		t.shows("tree", "unit-300.c")
		t.click("#tree", "sh build")
		t.shows("tree", "!unit-1.c")
		t.search("UNIT-27")
		t.shows("matches", "11 found")
		t.shows("tree", "sh build", "unit-27.c", "unit-279.c", "!unit-28.c", "!curl")
		t.click("#findings", key)
		if row := t.eval(`document.querySelector("#tree .target").innerText`); !strings.Contains(row, "cat "+t.path(key)) {
			t.Errorf("a finding should lead to its program, not %q", row)
		}
	})

	run("hostile names", func(t tab) {
		t.hostileSession()
		t.open()
		for _, id := range []string{"findings", "timeline", "tree", "files"} {
			t.shows(id, audit.Printable(hostileName))
		}
		t.shows("summary", "</script><script>window.ran=1</script>")
		if got := t.eval(`[window.ran, document.scripts.length, document.images.length].join()`); got != ",2,0" {
			t.Errorf("ran, scripts, images: %s", got)
		}
		// The name has one real escape character, and one that is only spelled.
		if got := t.eval(`[...document.querySelector("#findings .what").querySelectorAll("code")[0].querySelectorAll(".escape")].map(e => e.innerText).join(" ")`); got != `\x1b \n \xe2\x80\xae \xc2\x9b \xff` {
			t.Errorf("boxed: %s", got)
		}
		if got := t.eval(`fetch("data:,x").then(() => "fetched", () => "blocked")`); got != "blocked" {
			t.Error("the page's policy should block any load")
		}
		t.eval("0")
		t.Complaints = nil
	})

	run("altered and copied", func(t tab) {
		t.sh("echo >evidence")
		t.setUp("cp -r ~/.local/state/guard/log copy; guard verify --print-key >key; rm -r ~/.local/state/guard")
		t.open("--log", "copy")
		t.shows("verification", "Log not verified", "--key")
		t.open("--log", "copy", "--key", "key")
		t.shows("verification", "Log verified")
		t.setUp("sed -i s/evidence/innocent/ copy/2*.jsonl")
		t.open("--log", "copy", "--key", "key")
		t.shows("findings", "The log has been altered", ".jsonl:")
		t.shows("summary", "Log altered")
	})
}

func TestReportIsPrivate(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	b.sh("ln -s ~/precious planted.html")
	b.write("precious", "kept")
	b.write("proj/old.html", "old")
	b.outside("guard", "report")
	b.outside("guard", "report", "--output", "old.html")
	made, _ := filepath.Glob(b.path("proj/guard-report-????????.html"))
	for _, path := range append(made, b.path("proj/old.html")) {
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 || len(made) != 1 {
			b.Errorf("%s of %q: %v %v", path, made, info, err)
		}
	}
	if r := b.wait(b.start(b.Command("guard", "report", "-o", "planted.html"))); r.status != 2 || b.read("precious") != "kept" {
		b.Error(r)
	}
	if page := b.outside("guard", "report", "-o", "-"); !strings.HasPrefix(page, "<!doctype html>") {
		b.Errorf("%.100s", page)
	}
}

func TestReportDiffsKeepSecrets(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	b.flags = []string{"--profile", "observe"}
	for _, name := range []string{".env", "old/.env", "gone/.env", "customers.txt"} {
		b.write("proj/"+name, "the SECRET one\n")
	}
	b.write("proj/main.c", "int i = 1;\npassword = \"SECRET\"\n")
	b.clean(b.sh(`sed -i s/1/2/ main.c; echo more >>.env; echo more >>customers.txt; rm gone/.env; mv old/.env moved; echo more >>moved
		cat ~/`+key+` >copy; sh -c 'tr a-z A-Z <copy >second; :'; :`), "")
	b.write(".config/guard/policy.yaml", "rules: [{id: customers, action: deny, match: {paths: '**/customers.txt'}}, {id: env, action: allow, match: {paths: '**/.env'}}]\n")
	if all := b.outside("cat", "copy", "second", "moved"); strings.Count(all, "SECRET") != 3 {
		b.Fatal(all)
	}
	page := b.outside("guard", "report", "-o", "-")
	_, data, _ := strings.Cut(page, `"files":[`)
	data, _, _ = strings.Cut(data, `"more_files"`)
	if !strings.Contains(data, `-int i = 1;\n+int i = 2;\n password = \"***\"`) || strings.Contains(page, "SECRET") || strings.Count(data, `"withheld"`) < 6 {
		b.Error(data)
	}
}
