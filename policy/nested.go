package policy

// nestedRule closes files at any depth of the workspace, which no allowlist can.
const nestedRule = "secrets-build-env"

// findNested returns a misfit if there is such a file.
func (d *derivation) findNested() error {
	for _, workspace := range d.env.Dirs[Workspace] {
		workspace, _ = d.env.Files.Resolve(workspace)
		for file := range d.disk.Files(workspace) {
			first, _ := d.firstHits(&Action{Op: Read, Path: file, Trial: true}, nil)
			for _, r := range first {
				if r != nil && d.isNested(r) {
					return d.misfit(r, "it closes %s, and Landlock can open %s only as a whole; move that out, allow reading it by a rule", file, workspace)
				}
			}
		}
	}
	return nil
}

func (s *survey) isNested(r *entry) bool { return r.id == nestedRule && s.builtInSecret(r) }
