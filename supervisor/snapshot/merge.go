package snapshot

import (
	"slices"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"
)

// merge resolves the conflicts in text files of which other lines have been changed since. That
// takes the text that the commands left, which a later command's snapshot has kept.
func (p *plan) merge(changes []Change, texts *texts) (merged bool) {
	byObject := map[*object][]int{}
	byPath := map[string]int{}
	for i, k := range p.conflicts {
		byObject[k.object] = append(byObject[k.object], i)
		byPath[k.path]++
	}
	resolved := map[string]bool{}
	for _, c := range changes {
		mine := byObject[c.after]
		if c.Action != Modified || len(mine) != 1 || byPath[string(c.Path)] != 1 || c.before.meta == nil {
			continue
		}
		if k := p.conflicts[mine[0]]; k.left != nil && k.path == string(c.Path) && mergeFile(&c, &k.left.state, texts) {
			resolved[k.path] = true
		}
	}
	p.conflicts = slices.DeleteFunc(p.conflicts, func(k conflict) bool { return resolved[k.path] })
	return len(resolved) > 0
}

func mergeFile(c *Change, left *state, texts *texts) bool {
	was, o := c.before, c.after
	if was.blob == nil || !left.is(unix.S_IFREG) || !o.now.is(unix.S_IFREG) || len(o.names) != 1 || was != o && was.real() ||
		o.now.size == left.size && o.now.mtime == left.mtime || max(was.blob.size, left.size, o.now.size) > maxDiffed {
		return false
	}
	before, whyBefore := texts.kept(was.blob)
	base, whyBase := texts.find(string(c.Path), left)
	now, whyNow := texts.find(string(c.Path), &o.now)
	if whyBefore+whyBase+whyNow != "" {
		return false
	}
	text, ok := mergeLines(base, now, before)
	if !ok {
		return false
	}
	meta := &record{state: o.now, data: append([]byte{}, text...)}
	texts.disk.read(o.path(), &o.now, func(f File) { meta.attributes, _ = f.attributes() })
	if o.now.mode == left.mode {
		meta.mode = was.meta.mode
	}
	if o.rewrite = text != now; o.rewrite {
		meta.size, meta.mtime = int64(len(text)), time.Now().UnixNano()
	}
	o.now.attributes = meta.attributes
	o.names[0].want, o.meta, o.blob, o.wanted, o.merged = o, meta, meta, true, true
	return true
}

// mergeLines makes both sides' changes to base. As for git, changes that touch are a conflict
// unless they are the same.
func mergeLines(base, ours, theirs string) (string, bool) {
	a, b := udiff.Lines(base, ours), udiff.Lines(base, theirs)
	var edits []udiff.Edit
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] == b[0]:
			edits, a, b = append(edits, a[0]), a[1:], b[1:]
		case a[0].End < b[0].Start:
			edits, a = append(edits, a[0]), a[1:]
		case b[0].End < a[0].Start:
			edits, b = append(edits, b[0]), b[1:]
		default:
			return "", false
		}
	}
	text, err := udiff.Apply(base, slices.Concat(edits, a, b))
	return text, err == nil
}
