package policy

import (
	"slices"
	"strings"
)

// coverContents makes a pattern that takes rights away hold for all that is in a
// directory that it matches. A rule that looks at the kind or content of a file is
// about that file alone.
func (r *rule) coverContents() {
	if r.kinds != 0 || r.holds != nil || r.settings != nil {
		return
	}
	if r.action == Allow {
		r.withContents(r.pathsNot)
		return
	}
	// The exceptions to /a/* go as deep as it now does.
	if r.paths != nil && !slices.ContainsFunc(r.paths, pattern.hasContents) {
		r.withContents(r.pathsNot)
	}
	r.withContents(r.paths)
	for i := range r.paths {
		r.paths[i].globs = spanning(r.paths[i].globs)
	}
}

func (r *rule) withContents(patterns []pattern) {
	for i, p := range patterns {
		// A rule against `rm /` or `rm ~/*` is not one against every rm.
		top := r.ops == setOf(Exec) && p.literal == "" && (p.globs == nil || slices.Equal(p.globs, []string{"*"}))
		if !p.hasContents() && !p.abstract && !top {
			patterns[i].globs = append(patterns[i].globs, "**")
		}
	}
}

func (p pattern) hasContents() bool { return len(p.globs) > 0 && p.globs[len(p.globs)-1] == "**" }

// spanning reads **.pem as **/*.pem. To the letter it is *.pem, in one directory.
func spanning(globs []string) (all []string) {
	for _, glob := range globs {
		if name := strings.TrimLeft(glob, "*"); name != "" && strings.HasPrefix(glob, "**") {
			if len(all) == 0 || all[len(all)-1] != "**" {
				all = append(all, "**")
			}
			glob = "*" + name
		}
		all = append(all, glob)
	}
	return all
}
