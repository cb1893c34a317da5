package install

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"guard/supervisor/claude"
)

func allEntries(flags ...string) []entry {
	return []entry{
		hookEntry("guard", claude.GuardHook("guard", flags...)), serverEntry("guard", flags),
		listed(address{"permissions", "allow"}, "a"), listed(address{"permissions", "allow"}, "b"),
	}
}

type failer interface{ Fatalf(string, ...any) }

// roundTrip checks that a set-up is whole and idempotent, and returns what its removal leaves.
func roundTrip(t failer, text string) string {
	had := survey(&text, allEntries())
	merged, err := merge(text, allEntries())
	if err != nil {
		return text
	}
	if again, err := merge(merged, allEntries()); again != merged {
		t.Fatalf("%q, then %q: %v", merged, again, err)
	}
	d, _ := parse(merged)
	for _, e := range allEntries() {
		if e.find(d) == nil {
			t.Fatalf("no %s in %q", e.name, merged)
		}
	}
	if merged, err = merge(merged, allEntries("--profile", "ops")); err != nil {
		t.Fatalf("%v", err)
	}
	left, err := withdraw(merged, allEntries(), had)
	if err != nil || left == nil {
		t.Fatalf("%q from %q: %v", merged, text, err)
	}
	return *left
}

func TestRemovalRestoresEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gap := rapid.SampledFrom([]string{"", " ", "\n", "\r\n", "\n\t", "\n    ", "\n\n  "})
		holding := func(brackets string, members ...string) string {
			var chosen []string
			for _, member := range rapid.Permutation(members).Draw(t, "order") {
				if rapid.Bool().Draw(t, "has") {
					chosen = append(chosen, gap.Draw(t, "before")+member+gap.Draw(t, "after"))
				}
			}
			return brackets[:1] + strings.Join(chosen, ",") + gap.Draw(t, "last") + brackets[1:]
		}
		theirHook := `{"matcher":"Bash","hooks":[{"type":"command","command":"echo guard hook"}]}`
		text := rapid.SampledFrom([]string{"", mark}).Draw(t, "mark") + holding("{}",
			`"model" : "x\u00e9\"}"`, `"n":1.50e3`,
			`"hooks":`+holding("{}", `"Stop":[]`, `"PreToolUse": `+holding("[]", theirHook, "null")),
			`"permissions":`+holding("{}", `"deny":["a"]`, `"allow":`+holding("[]", `"a"`, `"Bash(ls)"`, "7")),
			`"mcpServers":`+holding("{}", `"other":{"command":"x"}`),
		) + gap.Draw(t, "end")
		if _, err := merge(text, allEntries()); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if left := roundTrip(t, text); left != text {
			t.Fatalf("%q became %q", text, left)
		}
	})
}

func TestMergeWritesAsTheFileDoes(t *testing.T) {
	for before, after := range map[string]string{
		"":                                  "{\n  \"p\": {\n    \"q\": [\n      \"a\"\n    ]\n  }\n}\n",
		`{"z":1}`:                           `{"z":1,"p":{"q":["a"]}}`,
		"{\r\n\t\"p\": {}\r\n}":             "{\r\n\t\"p\": {\r\n\t\t\"q\": [\r\n\t\t\t\"a\"\r\n\t\t]\r\n\t}\r\n}",
		"{\n    \"p\": {\"q\": [\"z\"]}\n}": "{\n    \"p\": {\"q\": [\"z\", \"a\"]}\n}",
		`{"p":1,"p":{}}`:                    `{"p":1,"p":{"q":["a"]}}`,
	} {
		if got, err := merge(before, []entry{listed(address{"p", "q"}, "a")}); got != after {
			t.Errorf("%q became %q, want %q: %v", before, got, after, err)
		}
	}
}

func TestASharedGroupKeepsItsOtherHook(t *testing.T) {
	text := `{"hooks":{"PreToolUse":[{"hooks":[{"command":"lint"},{"command":"/old/guard hook --profile ops"}]}]}}`
	merged, _ := merge(text, allEntries()[:1])
	left, err := withdraw(merged, allEntries(), nil)
	if strings.Count(merged, "guard hook") != 1 || strings.Contains(merged, "/old/") || content(left) != `{"hooks":{"PreToolUse":[{"hooks":[{"command":"lint"}]}]}}` {
		t.Errorf("%s, then %s: %v", merged, content(left), err)
	}
}

func FuzzMerge(f *testing.F) {
	for _, seed := range []string{"", "{}", "[", `{"hooks":{"PreToolUse":[ ]}, "permissions":{"allow":["a"]}}`, "{\r\n\t\"mcpServers\": {\"x\": 1}\r\n}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		left := roundTrip(t, text)
		var before, after any
		_, _ = json.Unmarshal([]byte(text), &before), json.Unmarshal([]byte(left), &after)
		if !strings.Contains(text, "guard") && !reflect.DeepEqual(before, after) {
			t.Errorf("%q became %q", text, left)
		}
	})
}
