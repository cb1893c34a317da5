package policy

import (
	"strings"
	"testing"
)

func TestARefusalOfADirectoryCoversItsContents(t *testing.T) {
	expect(t, compile(t, "observe", `
rules:
  - {id: cust, action: deny, match: {paths: ~/cust}}
  - {id: teams, action: ask, match: {paths: /srv/*, paths_not: /srv/public}}
  - {id: keys, action: deny, match: {paths: /keys/**.pem}}
  - {id: dotenv, action: deny, match: {paths: "**/.env", kinds: file}}
  - {id: wipe, action: deny, match: {commands: rm, paths: [/, "~", /*, ~/keep]}}
  - {id: data, priority: 1, action: allow, match: {paths: /data/**, paths_not: /data/private}}
  - {id: rest, action: deny, match: {paths: /data/**, paths_not: /data/private/a}}`), `
		deny list ~/cust
		deny read ~/cust/y
		deny write ~/cust/a/b
		allow read ~/customers
		ask read /srv/a/b
		allow read /srv/public/b
		deny read /keys/a/b.pem
		deny read .env
		allow read .env/bin/python
		deny exec rm -r /
		deny exec rm -r ~/keep/a
		allow exec rm ~/proj/a
		allow read /data/a
		deny read /data/private/b
		deny read /data/private/a/b`)
}

func TestValuesThatMisleadAreRefused(t *testing.T) {
	for match, want := range map[string]string{
		"paths: ~/a/**, ~/b/**":             `["~/a/**", "~/b/**"]`,
		"paths: /a/{b,c} /d;${TMP}/e":       `["/a/{b,c}", "/d", "${TMP}/e"]`,
		"{paths: ~/a/**, ~/b/**}":           `paths: [..., "~/b/**"]`,
		"paths: /home/$USER/x":              "variable in the middle",
		`paths: /a/.*\.pem$`:                "regular expression",
		"paths: /a/(b|c)":                   "regular expression",
		"paths: '!/a'":                      "paths_not",
		"paths: -~/a":                       "space after its dash",
		"paths: [~/a - ~/b]":                "in one column",
		"paths: /a/b - c/d":                 "",
		"tier: '>=R2'":                      "[R2, R3]",
		"tier: R2+":                         "[R2, R3]",
		"tier: R1-R3":                       "is a range",
		"paths: ~ann/x":                     "/home/NAME",
		"paths: /a\u200b/b":                 "invisible",
		"commands: git push, npm publish":   `["git push", "npm publish"]`,
		"commands: curl | sh":               "shell's line",
		"commands: CI=1 make":               "variable",
		`commands: git commit -m "a b"`:     "quotes",
		"commands: “rm”":                    "typographic",
		"commands: git push —force":         "typographic",
		"users: ann, bob":                   `["ann", "bob"]`,
		"users: '%dev'":                     `"@NAME"`,
		"labels: {task: 'review, audit'}":   `["review", "audit"]`,
		"env: A,B":                          `["A", "B"]`,
		"services: ${A}, ${B}":              `["${A}", "${B}"]`,
		"ports: 80, 443":                    `["80", "443"]`,
		"paths: /a/Smith, John/Outer$Inner": "",
		`paths: /a/b\,/c`:                   "",
		"paths: /{a,b/{c,/d}}/$RECYCLE.BIN": "",
		"commands: git {log, status}":       "",
		"commands: ps -o pid,comm":          "",
		"hosts: '{a,b}.example.org'":        "",
	} {
		_, err := Parse("p.yaml", []byte("rules:\n  - id: x\n    action: deny\n    match:\n      "+match))
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "p.yaml:5:")) {
			t.Errorf("%s: got %v, want %q", match, err, want)
		}
	}
}

func TestAConditionBesideMatchIsSentUnderIt(t *testing.T) {
	for _, rule := range []string{"{id: x, action: deny, paths: /a}", "{id: x, action: deny, match: , paths: /a}"} {
		if _, err := Parse("p.yaml", []byte("rules: ["+rule+"]")); err == nil || !strings.Contains(err.Error(), "under `match:`") {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

func TestAMisfitNamesTheFileThatChoseItsProfile(t *testing.T) {
	p := compileIn(t, testEnv(), "build", layers{LayerAdmin: "profile: default"})
	if _, err := p.Allowlist(filesOf(usualFiles...)); err == nil || !strings.Contains(err.Error(), "`profile:` in the admin's policy file") {
		t.Error(err)
	}
}
