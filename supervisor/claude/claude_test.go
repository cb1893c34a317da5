package claude

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"guard/policy"
)

func FuzzEvent(f *testing.F) {
	f.Add(`{"tool_name":"Bash","tool_input":{"command":"ls"}}`, "")
	f.Add("\uFEFF"+`{"tool_name":"Glob","tool_input":{"pattern":"/a/b*/c"}}`+"\r\n", "")
	f.Add(`{"tool_name":"MultiEdit","tool_input":{"file_path":"~/a","edits":[{"old_string":"a","new_string":"aa","replace_all":true}]}}`, "banana")
	f.Fuzz(func(t *testing.T, input, old string) {
		e, err := ReadEvent(strings.NewReader(input))
		if err != nil {
			return
		}
		e.Cwd = "/work"
		call, err := e.Call("/home/a")
		if err == nil && call.Path != "" && (!filepath.IsAbs(call.Path) || len(call.Ops) == 0) {
			t.Errorf("%+v", call)
		}
		if changed, _ := call.Apply([]byte(old)); len(changed) > maxEvent {
			t.Errorf("it grew to %d bytes", len(changed))
		}
	})
}

func TestPrepare(t *testing.T) {
	const url = "http://127.0.0.1:1/x"
	prepare := func(args ...string) (*Launch, []string) {
		l := &Launch{Program: &policy.Program{Cwd: t.TempDir()}, Args: slices.Clone(args), Env: []string{"HOME=" + t.TempDir(), "DISABLE_AUTOUPDATER=0"}}
		l.Read = func(name string) ([]byte, error) {
			if name != "/conf/s.json" {
				return nil, fs.ErrNotExist
			}
			return []byte("\uFEFF{\r\n\"n\": 12345678901234567890, \"permissions\": {\"deny\": [\"Read(/a)\", \"Read(//b)\", \"Bash(/bin/x)\"]}}"), nil
		}
		return l, l.Prepare(func() string { return url })
	}
	for _, args := range [][]string{{"mcp", "list"}, {"--version"}, {"--bg", "do it"}} {
		if l, notes := prepare(args...); !slices.Equal(l.Args, args) || notes != nil || l.getenv("DISABLE_AUTOUPDATER") != "1" {
			t.Errorf("%q became %+v", args, l)
		}
	}
	if l, notes := prepare("hello"); !strings.HasPrefix(l.Args[0], "--settings=") || l.Args[len(l.Args)-1] != "hello" || len(notes) != 0 {
		t.Errorf("an unknown word became %q, with notes %q", l.Args, notes)
	}
	for _, bad := range []string{"missing.json", "{", `{"hooks":3}`} {
		if l, notes := prepare("--settings", bad); !slices.Equal(l.Args, []string{"--settings", bad}) || len(notes) != 1 {
			t.Errorf("%q became %q, with notes %q", bad, l.Args, notes)
		}
	}
	if l, _ := prepare("--", "--settings", "x"); len(l.Args) != 4 || !strings.Contains(l.Args[0], url) {
		t.Errorf("a prompt is no flag: %q", l.Args)
	}
	l, _ := prepare("--settings={}", "--settings", "/conf/s.json", "fix it")
	for _, want := range []string{url, "12345678901234567890", `["Read(//conf/a)","Read(//b)","Bash(/bin/x)"]`} {
		if len(l.Args) != 3 || !strings.Contains(l.Args[1], want) {
			t.Fatalf("want %s in %q", want, l.Args)
		}
	}
	if again, _ := prepare(l.Args...); !slices.Equal(again.Args, l.Args) {
		t.Errorf("a restart made %q", again.Args)
	}
}
