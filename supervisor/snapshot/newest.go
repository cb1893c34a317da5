package snapshot

import (
	"slices"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// Newest returns the last of some snapshots that changed one of paths or, with none, a file of the
// user's. An order, a checkpoint and a rollback count whatever they changed. After it come those that
// lead to where the paths' files are now.
func (st *Store) Newest(ids []string, paths []audit.Text) ([]string, error) {
	all, _ := st.List(Filter{})
	infos, _, err := st.choose(all, ids)
	var classes classifier
	for i, info := range slices.Backward(infos) {
		if info.Empty() {
			continue
		} else if paths == nil && (info.Order || info.Checkpoint || info.Undoes != nil || info.Missed != nil || info.Undo != nil) {
			return []string{info.ID}, nil
		}
		diffs, err := st.diff(all, infos[i:i+1], DiffOptions{Paths: paths, Names: true}, &classes)
		// One that cannot be read must not be passed over.
		if found := err != nil || slices.ContainsFunc(diffs, func(d FileDiff) bool {
			return paths != nil || d.Class == User || d.Class == Ignored && d.Action != Added
		}); found {
			return st.follow(infos[i:], paths), nil
		} else if paths == nil {
			continue
		}
		records, _ := st.readJournal(&info)
		for _, r := range slices.Backward(records) {
			if r.kind == renamed && r.is(unix.S_IFDIR) {
				paths = renameAll(paths, r.to, r.path)
			}
		}
	}
	return nil, err
}

// follow returns the first of some snapshots, and the others that move or change what it left at paths.
func (st *Store) follow(infos []Info, paths []audit.Text) (ids []string) {
	for i := 0; i < len(infos) && (i == 0 || paths != nil); i++ {
		records, _ := st.readJournal(&infos[i])
		concerned := i == 0
		for _, r := range records {
			if concerned = concerned || r.precedes() && !r.has(timesOnly) && within(r.path, paths); r.kind == renamed {
				before := slices.Clone(paths)
				paths = renameAll(paths, r.path, r.to)
				concerned = concerned || !slices.Equal(paths, before)
			}
		}
		if concerned && !infos[i].Checkpoint || i == 0 {
			ids = append(ids, infos[i].ID)
		}
	}
	return ids
}

// renameAll returns paths as they are called after a rename.
func renameAll(paths []audit.Text, from, to string) []audit.Text {
	paths = slices.Clone(paths)
	for i, name := range paths {
		if within(string(name), []audit.Text{audit.Text(from)}) {
			paths[i] = audit.Text(to) + name[len(from):]
		}
	}
	return paths
}
