package snapshot

import "testing"

func TestClasses(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh(`mkdir -p .git/info web; printf '/build/\r\n*.o\n.env\ndata\n' > .gitignore; echo dist > web/.gitignore; echo scratch > .git/info/exclude`)
	var classes classifier
	for name, want := range map[string]classed{
		"main.c": {}, "src/build/main.c": {}, "dist/app.js": {}, ".git/hooks/pre-commit": {}, "../elsewhere/build/a.o": {},
		"build/deep/app": {Build, "build"}, "web/dist/app.js": {Build, "web/dist"}, "src/main.o": {Build, ""}, "web/node_modules/a/b.js": {Build, "web/node_modules"},
		".env": {Ignored, ""}, "data/2027/rows.csv": {Ignored, "data"}, "scratch/idea": {Ignored, "scratch"},
		".git/index": {Git, ".git"}, ".git/hooks/update.sample": {Git, ".git"},
	} {
		if want.group != "" {
			want.group = s.path(want.group)
		}
		if class, group := classes.of(s.workspace, s.path(name), false); (classed{class, group}) != want {
			t.Errorf("%s is %q in %q, not %+v", name, class, group, want)
		}
	}
}
