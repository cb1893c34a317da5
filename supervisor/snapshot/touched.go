package snapshot

import (
	"path"
	"strings"
)

// touched is a tree of the paths that a command has changed, by their present names.
type touched struct {
	children map[string]*touched
	marked   bool
	// first is what was there when it was marked, or nil for nothing.
	first *record
}

func (t *touched) find(name string, create bool) *touched {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" {
			continue
		}
		next := t.children[part]
		if next == nil {
			if !create {
				return nil
			}
			next = &touched{}
			t.put(strings.Clone(part), next)
		}
		t = next
	}
	return t
}

func (t *touched) put(name string, child *touched) {
	if t.children == nil {
		t.children = map[string]*touched{}
	}
	t.children[name] = child
}

func (t *touched) mark(name string, first *record) {
	if n := t.find(name, true); !n.marked {
		n.marked, n.first = true, first
	}
}

// note marks the paths of one of the command's own records.
func (t *touched) note(r *record) {
	switch r.kind {
	case made:
		t.mark(r.path, nil)
	case renamed, exchanged:
		t.follow(r)
		t.mark(r.to, nil)
		fallthrough
	case changed, held, removed:
		t.mark(r.path, r)
	case done, left, unsettled:
	}
}

// follow moves what lies beneath a renamed directory, whoever renamed it.
func (t *touched) follow(r *record) {
	from, to := t.find(r.path, false), t.find(r.to, false)
	if from == nil && to == nil {
		return
	}
	from, to = t.find(r.path, true), t.find(r.to, true)
	from.children, to.children = to.children, from.children
	if r.kind == renamed {
		from.children = nil
	}
}

// each visits the marked paths, those of one directory together.
func (t *touched) each(name string, visit func(path string, t *touched)) {
	if name == "/" && t.marked {
		visit(name, t)
	}
	for part, child := range t.children {
		if child.marked {
			visit(path.Join(name, part), child)
		}
	}
	for part, child := range t.children {
		if child.children != nil {
			child.each(path.Join(name, part), visit)
		}
	}
}
