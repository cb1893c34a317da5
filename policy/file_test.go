package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func ruleWith(match string) string {
	return "rules:\n  - id: x\n    action: deny\n    match:\n      " + match + "\n"
}

var mistakes = map[string]string{
	"rule: []":                           `p.yaml:1: unknown key "rule"; did you mean "rules"?`,
	"profile: stricter":                  `p.yaml:1: unknown profile "stricter"; did you mean "strict"?`,
	"timezone: Mars/Olympus":             `p.yaml:1: unknown timezone`,
	"tiers: {R4: x}":                     `p.yaml:1: unknown tier "R4"`,
	"tiers: {R1: /bin/x}":                `p.yaml:1: tiers: R1`,
	"- id: x":                            "p.yaml:1: expected `key: value` pairs",
	"rules: []\nrules: []":               `p.yaml:2: "rules" is given twice`,
	"rules: []\n---\nrules: []":          `p.yaml:2: a second YAML document`,
	"rules:\n\t- id: x":                  `p.yaml:2: not valid YAML`,
	"version: caf\xe9":                   `save the file as UTF-8`,
	"rules:\n- action: deny":             `p.yaml:2: the rule has no id`,
	"rules:\n- id: x":                    `p.yaml:2: rule x has no action`,
	"rules:\n- {id: x, action: block}":   `unknown action "block"; use one of: allow, ask, deny`,
	"rules:\n- {id: x, action: deny}":    `rule x does not say what it is for`,
	"rules:\n- {id: x, priority: 1.5}":   `priority "1.5" is not a whole number`,
	"rules: &a [*a]":                     `does an alias refer to itself?`,
	ruleWith("path: /x"):                 `p.yaml:5: unknown key "path"; did you mean "paths"?`,
	ruleWith("under: npm"):               `rule x does not say what it is for`,
	ruleWith("paths: []"):                `p.yaml:5: the list is empty`,
	ruleWith("paths:"):                   `p.yaml:5: the value is missing`,
	ruleWith("paths: secrets/**"):        `write "${WORKSPACE}/secrets/**", or "**/secrets/**"`,
	ruleWith("paths: ${WORKSPCE}/x"):     `did you mean "WORKSPACE"?`,
	ruleWith("paths: /home/${USER}"):     `a variable in the middle`,
	ruleWith("paths: /a/../b"):           `has a ..`,
	ruleWith("paths: /a/[b"):             `not a valid glob`,
	ruleWith("paths: **/x"):              `quote values`,
	ruleWith("commands: rm, rmdir"):      `write several as a list`,
	ruleWith("commands: git push *"):     `has a glob after the program`,
	ruleWith("args: '('"):                `not a regular expression`,
	ruleWith("hours: 9am-5pm"):           `not a span on the 24-hour clock`,
	ruleWith("days: mon-fri"):            `unknown day "mon-fri"`,
	ruleWith("rate: 60"):                 `such as "60/min"`,
	ruleWith("hosts: a.org:8080"):        "write `hosts: \"a.org\"` and `ports: 8080`",
	ruleWith("hosts: https://*.a.org/x"): "write `hosts: \"*.a.org\"` and `ports: 443`",
	ruleWith("hosts: '[::1]:80'"):        "write `hosts: \"::1\"` and `ports: 80`",
	ruleWith("hosts: a.org/x"):           `is not a host`,
	ruleWith("hosts: 10.0.0.256"):        `is not a host`,
	ruleWith("hosts: .a.org"):            `write "*.a.org"`,
	ruleWith("hosts: '*a.org'"):          `anyone could register`,
	ruleWith("hosts: 10.0.*"):            `such as 10.0.0.0/8`,
	ruleWith("hosts: 10.0.0.1/8"):        `write 10.0.0.0/8, or 10.0.0.1 alone`,
	ruleWith("ports: https"):             `p.yaml:5: port "https" is not a number`,
	ruleWith("ports: 90-80"):             `such as 8000-8999`,
	ruleWith("services: shh"):            `did you mean "ssh"?`,
	ruleWith("{ops: exec, ports: 1}"):    `are for connect and listen`,
	ruleWith("{paths: /a, ports: 1}"):    `make it two rules`,
	ruleWith("ops: read\n    force: y"):  `use ` + "`action: ask`",
	ruleWith("paths: /x") + "  - {id: x, action: deny, match: {ops: read}}": `p.yaml:6: line 2 already has a rule "x"`,
	ruleWith("paths: /" + strings.Repeat("{a,b}", 9)):                       `over 256 alternatives`,
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		if _, err := Parse("p.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	laughs := "rules:\n- &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 9 {
		laughs += fmt.Sprintf("- &a%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	for want, text := range map[string]string{
		"once aliases are expanded": laughs,
		"over 200000 patterns":      ruleWith("paths: [" + strings.Repeat("'/{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}',", 1000) + "]"),
		"larger than 8 MiB":         strings.Repeat("#", MaxFileSize+1),
		"over 50000 rules":          manyRules(maxRules + 1),
		"over 4096 bytes":           "version: " + strings.Repeat("x", maxValueLength+1),
	} {
		if _, err := Parse("p.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSpellings(t *testing.T) {
	const plain = "rules:\n  - id: x\n    action: deny\n    match: {paths: [~/x/**]}\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00"
	for _, text := range []string{
		plain, utf16, "\ufeff" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), "---\n" + plain + "...\n", plain + "---\n",
		`{"rules": [{"id": "x", "action": "DENY", "match": {"paths": "$HOME/x/"}}]}`,
		"rules:\n- {id: y, action: allow, match: &m {paths: ~/x/**}}\n- {id: x, action: deny, match: {<<: *m, ops: read}}",
	} {
		expect(t, compile(t, "default", text), "deny/x read ~/x/y")
	}
}

func TestSchemaHasEveryKey(t *testing.T) {
	type object struct {
		Properties map[string]json.RawMessage
	}
	var schema struct {
		object
		Defs map[string]object `json:"$defs"`
	}
	if err := json.Unmarshal([]byte(Schema), &schema); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		object
		want []string
	}{
		{schema.object, slices.Sorted(maps.Keys(fileFields))},
		{schema.Defs["rule"], slices.Sorted(maps.Keys(ruleFields))},
		{schema.Defs["match"], slices.Sorted(maps.Keys(matchFields))},
	} {
		if got := slices.Sorted(maps.Keys(c.Properties)); !slices.Equal(got, c.want) {
			t.Errorf("the schema has %v, the loader %v", got, c.want)
		}
	}
}

func TestShownRulesReadBack(t *testing.T) {
	for _, profile := range Profiles() {
		p := compile(t, profile, ruleWith(`{commands: [git push --force, /opt/*], hours: 9:00-17:00, days: mon, rate: 5/s, labels: {a: b}, users: "@dev"}`))
		var shown strings.Builder
		if err := p.Show(&shown); err != nil {
			t.Fatal(err)
		}
		// The first documents are the heading and guard's own rules.
		documents := strings.Split(shown.String(), "---\n")[2:]
		own, err := Parse("own", []byte(documents[0]))
		if err != nil {
			t.Fatal(err)
		}
		embedded, err := parse(&File{embedded: true}, []byte(documents[1]))
		if err != nil {
			t.Fatal(err)
		}
		again, err := Compile([]Source{{LayerFlags, own}, {LayerUser, embedded}}, "observe", testEnv())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Parse("copied", []byte(documents[1])); err != nil {
			t.Errorf("a profile's rules cannot be copied: %v", err)
		}
		for i, r := range p.Rules() {
			if other := again.Rules()[i]; r.ID != other.ID || r.Action != other.Action || !reflect.DeepEqual(r.Match, other.Match) {
				t.Errorf("%+v reads back as %+v", r, other)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range mistakes {
		f.Add([]byte(text))
	}
	f.Add([]byte(manyRules(6)))
	f.Add([]byte(ruleWith(`{ops: [exec, write], commands: ["git {a,b} -x", "~/b/*"], under: x, paths_not: "**/[a-z]?/{b,}", hours: 1:00-2:00, rate: 1/s}`)))
	f.Add([]byte(manyHosts(5)))
	f.Add([]byte(ruleWith(`{hosts: ["*.{a,bü}.org.", "x?.a.org", "::ffff:10.0.0.0/104"], ports: 1-9, own: false, services: "http://${A}"}`)))
	f.Add([]byte(ruleWith(`paths: ["@a/*", "@**"]`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse("p.yaml", data)
		if err != nil {
			if placed, ok := errors.AsType[*Error](err); !ok || placed.File != "p.yaml" || placed.Line < 1 {
				t.Fatalf("%v does not name a line", err)
			}
			return
		}
		p, err := Compile([]Source{{LayerFlags, file}}, "observe", testEnv())
		if err != nil {
			t.Fatal(err)
		}
		expect(t, p, "deny read ~/.local/state/guard/x by git a -x")
		for _, text := range []string{"exec sh -c 'git a /x'", "symlink /a by x", "connect x.a.org:1=10.0.0.1 by x", "lookup a.org", "connect @a/b"} {
			if v := p.Decide(action(t, p, text)); v.Rule == "" {
				t.Errorf("%s: no rule in %+v", text, v)
			}
		}
		if _, err := p.Lint(); errors.Join(err, p.Show(io.Discard)) != nil {
			t.Fatal("cannot lint or show it")
		}
	})
}
