package policy

import (
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
)

// BuildProfile is the profile under which the kernel decides read-only opens.
const BuildProfile = "build"

// unlistedRule refuses what its allowlist leaves out.
const unlistedRule = "unlisted-read"

// Confines reports whether a session's reads are left to an [Allowlist].
func (p *Policy) Confines() bool { return p.profile == BuildProfile }

// OnlyUnlisted reports whether nothing but the allowlist keeps a file from being read.
func (p *Policy) OnlyUnlisted(file string) bool {
	s := p.survey()
	hits := p.paths.lookup(file, Read, false, nil)
	s.pathless = slices.DeleteFunc(s.pathless, func(rank int) bool {
		return s.waivable[p.rules[rank].layer] && p.rules[rank].id == unlistedRule
	})
	return s.judge(region{path: file}, hits, hits).open()
}

// Disk is the file system that an allowlist is made for.
type Disk interface {
	// Type returns the type bits of a file, without following a link.
	Type(path string) (_ fs.FileMode, exists bool)
	Names(dir string) []string
	// Files yields the regular files beneath a directory, less those of git and of dependencies.
	Files(dir string) iter.Seq[string]
}

// Allowlist is a policy's rules for reads in the one form that Landlock takes:
// files, and directories with all that is ever beneath them.
type Allowlist struct {
	Grants []Grant
	// Temp is the first temporary directory that is open as a whole.
	Temp string
	// Notes say where the tree can write files that it cannot read.
	Notes []string
}

// Grant opens a real path.
type Grant struct {
	Path string
	// Directory says that it is one. Missing: it must be made first.
	Directory, Missing bool
	// Listing says that the grant is for listing directories, not for reading files.
	Listing bool
}

// Opens reports whether the list lets a real path be listed, or else read.
func (a *Allowlist) Opens(file string, listing bool) bool {
	return slices.ContainsFunc(a.Grants, func(g Grant) bool {
		return g.Listing == listing && (file == g.Path || g.Directory && Within(file, g.Path))
	})
}

// Inexpressible is the mistake of a rule that no allowlist can stand for.
const Inexpressible Mistake = "inexpressible"

// Misfit is the error for such a rule.
type Misfit struct{ Finding }

func (m *Misfit) Error() string {
	return fmt.Sprintf("the build profile cannot enforce rule %s (%s): %s", m.Rule, Place(m.File, m.Line), m.Message)
}

// profileNamers gives the files that can bring in a profile beside the session's.
var profileNamers = map[Layer]string{
	LayerAdminProfile: "the admin's policy file", LayerCentralProfile: "the central policy", LayerUntrustedProfile: "the project's untrusted policy file",
}

func (s *survey) misfit(r *entry, format string, args ...any) error {
	message := fmt.Sprintf(format, args...) + ", or use another profile"
	// Such a rule is not the user's to rewrite, and its place does not say who brought it in.
	if file := profileNamers[r.layer]; file != "" && !s.waivable[r.layer] {
		message = "it comes from the `profile:` in " + file + "; use another profile than build, or have that line removed or set to build"
	}
	return &Misfit{Finding{r.file.Name, r.line, r.id, Inexpressible, message}}
}

// Allowlist derives the list from the rules. It opens nothing that they refuse,
// but for two kinds of the build profile's own secrets: those in /proc, which nested
// domains close, and those that do not exist yet in a directory that the tree writes.
func (p *Policy) Allowlist(disk Disk) (*Allowlist, error) {
	d := derivation{survey: p.survey(), disk: disk}
	for _, d.kind = range []kind{kindFile, kindDirectory} {
		if err := d.visit(p.everywhere()); err != nil {
			return nil, err
		}
	}
	if err := d.findNested(); err != nil {
		return nil, err
	}
	for _, temp := range p.env.Dirs[Temp] {
		if resolved, _ := p.env.Files.Resolve(temp); d.list.Opens(resolved, false) {
			d.list.Temp = temp
			break
		}
	}
	if d.list.Temp == "" && d.inTemp != nil {
		return nil, d.misfit(d.inTemp, "it closes a part of temp, and no temporary directory is left whole; set TMPDIR to one of its own")
	}
	return &d.list, nil
}

type derivation struct {
	*survey
	disk Disk
	list Allowlist
	// inTemp is a rule for which a temporary directory was carved.
	inTemp *entry
}

// visit grants all of r if it can, and else goes on to r's entries.
func (d *derivation) visit(r region) error {
	var itself, plain, deep, wild outlook
	switch open, closed := d.uniform(r); {
	case closed:
		return nil
	case !open:
		itself = d.itself(r)
		plain, deep, wild = d.outlooks(r)
	}
	for _, o := range []outlook{itself, plain, deep} {
		if o.fickle != nil && !o.open() && !o.closed {
			return d.misfit(o.fickle, "Landlock knows only paths, and the rule makes reading %s depend on the program or the time; take read out of its ops", r.path)
		}
	}
	var names []string
	mode, exists := d.disk.Type(r.path)
	grant := Grant{Path: r.path, Directory: !exists || mode.IsDir(), Missing: !exists, Listing: d.kind == kindDirectory}
	switch {
	case !grant.Directory:
		if itself.open() && !grant.Listing && mode != fs.ModeSymlink {
			d.list.Grants = append(d.list.Grants, grant)
		}
		return nil
	case plain.open() && !deep.open():
		return d.misfit(cmp.Or(deep.partial, deep.refusal), "Landlock opens %s whole or by entries, and the rule picks paths at any depth in it; name them without a ** in the middle", r.path)
	case plain.open():
		at, by := d.obstacle(r)
		if by == nil {
			if exists || d.needs(r.path) {
				d.list.Grants = append(d.list.Grants, grant)
			}
			return nil
		}
		if err := d.carve(r.path, at, by); err != nil {
			return err
		}
		names = d.disk.Names(r.path)
	case !deep.closed && deep.partial != nil:
		return d.misfit(deep.partial, "Landlock opens %s whole or by entries, and the rule picks paths at any depth in it; allow a whole directory", r.path)
	case !wild.closed:
		names = d.picked(r)
	}
	names = append(d.named(r), names...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := d.visit(r.child(name)); err != nil {
			return err
		}
	}
	return nil
}

// needs reports whether the tree may come to make a directory that is missing.
// Landlock could not open it by then.
func (d *derivation) needs(dir string) bool {
	return !d.isTemp(dir) && d.Decide(Action{Op: Write, Path: dir, Directory: true, Trial: true}).Decision == Allow
}

// picked returns the entries of r that a pattern matches.
func (d *derivation) picked(r region) []string {
	return slices.DeleteFunc(slices.Clone(d.disk.Names(r.path)), func(name string) bool { return r.child(name).current == nil })
}

// obstacle returns a path in r that is not open, and the rule that closes it.
func (d *derivation) obstacle(r region) (string, *entry) {
	if open, _ := d.uniform(r); open {
		return "", nil
	}
	plain, deep, wild := d.outlooks(r)
	// The tree would be blind to its own files if a secret that is not there carved their directory.
	waived := func(o outlook, dir string) bool { return d.builtInSecret(o.refusal) && d.gains(dir) }
	if o := d.itself(r); !o.open() {
		mode, exists := d.disk.Type(r.path)
		if exists && mode != fs.ModeSymlink && mode.IsDir() == (d.kind == kindDirectory) || !waived(o, path.Dir(r.path)) {
			return r.path, o.refusal
		}
	}
	names := d.named(r)
	switch {
	case wild.open():
	case !plain.open() || !deep.open() || !waived(wild, r.path):
		return path.Join(r.path, "*"), cmp.Or(wild.partial, wild.refusal)
	default:
		names = append(names, d.picked(r)...)
	}
	for _, name := range names {
		if at, by := d.obstacle(r.child(name)); by != nil {
			return at, by
		}
	}
	return "", nil
}

// gains reports whether the tree can put files in a directory.
func (d *derivation) gains(dir string) bool { return d.Writable(path.Join(dir, "new")) }

// carve says whether a directory may be opened by its present entries, because a
// rule closes a path in it. That is always safe, but leaves out later entries.
func (d *derivation) carve(dir, at string, by *entry) error {
	const holds = "it closes %s, and Landlock can open %s only as a whole; "
	switch {
	case !d.gains(dir) && !Within(dir, procDir):
	case d.isTemp(dir):
		d.inTemp = by
	case by.layer == LayerSelf:
		return d.misfit(by, holds+"set GUARD_STATE_DIR to a directory elsewhere", at, dir)
	case !d.builtInSecret(by):
		return d.misfit(by, holds+"move that out, take read out of the rule's ops", at, dir)
	case d.inside(dir, Workspace, GitDir):
		return d.misfit(by, holds+"move that out, allow reading it by a rule", at, dir)
	case d.kind == kindFile:
		d.list.Notes = append(d.list.Notes, fmt.Sprintf("%s stays closed (rule %s), and so do new files beside it", at, by.id))
	}
	return nil
}

func (d *derivation) isTemp(dir string) bool {
	return slices.ContainsFunc(d.env.Dirs[Temp], func(temp string) bool {
		temp, _ = d.env.Files.Resolve(temp)
		return Within(dir, temp) && !slices.ContainsFunc(d.env.carvedFrom(temp), func(hole string) bool { return Within(dir, hole) })
	})
}

func (d *derivation) inside(dir string, variables ...Variable) bool {
	return slices.ContainsFunc(variables, func(v Variable) bool {
		return slices.ContainsFunc(d.env.Dirs[v], func(root string) bool {
			root, _ = d.env.Files.Resolve(root)
			return Within(dir, root)
		})
	})
}
