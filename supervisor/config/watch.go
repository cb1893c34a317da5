package config

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"guard/policy"
)

// pollInterval is short enough that two fit well within a second. A few stat
// calls see through links, renames and missing directories, as inotify would
// not.
const pollInterval = 200 * time.Millisecond

// emptiedPolls is for how long, ten seconds, a file must stay empty or missing before
// that counts. Editors save by way of either, and both are a valid policy with no denies.
const emptiedPolls = 50

// Watch calls changed with the new policy whenever one of its files has
// changed, or with the error if a file's last good content must stay in force. It
// returns when ctx ends. Preconditions: one call at a time.
func (c *Config) Watch(ctx context.Context, changed func(*policy.Policy, error)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	w := c.watcher(changed)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			w.poll()
		}
	}
}

// A watcher follows each file by itself, so that one of the user's that is broken, or
// never at rest, holds up no change of the admin's.
type watcher struct {
	*Config
	changed func(*policy.Policy, error)
	seen    map[string]sighting
	// waiting holds the files that have settled, and are not in force.
	waiting map[string]content
}

// A sighting is a file's stamp, and for how many polls it has stayed the same.
type sighting struct {
	stamp stamp
	polls int
}

func (c *Config) watcher(changed func(*policy.Policy, error)) *watcher {
	return &watcher{c, changed, map[string]sighting{}, map[string]content{}}
}

func (w *watcher) poll() {
	var settled []string
	for path := range w.files.read {
		if next, ok := w.settled(path); ok {
			w.waiting[path], settled = next, append(settled, path)
		}
	}
	if settled == nil {
		return
	}
	// A file that was refused may have lacked only the one that has now come.
	err := w.take(slices.Collect(maps.Keys(w.waiting))...)
	if err == nil {
		return
	}
	several := len(w.waiting) > 1
	for _, path := range settled {
		if several {
			err = w.take(path)
		}
		if err != nil {
			w.changed(nil, err)
		}
	}
}

// settled returns a file's new content once it has come to rest: one caught half written
// may be a valid policy that lacks its denies.
func (w *watcher) settled(path string) (content, bool) {
	now := sighting{stamp: stampOf(path)}
	if last, ok := w.seen[path]; ok && last.stamp == now.stamp {
		now.polls = last.polls + 1
	}
	w.seen[path] = now
	known, ok := w.waiting[path]
	if !ok {
		known = w.files.read[path]
	}
	if now.stamp == known.stamp || now.polls == 0 {
		return content{}, false
	}
	next := contentOf(path)
	// A missing --policy file is an error, and so takes nothing away.
	emptied := isBlank(next.data) && !isBlank(w.files.read[path].data) &&
		(next.err == nil || absent(next.err) && !slices.Contains(w.options.Policies, path))
	return next, stampOf(path) == now.stamp && (!emptied || now.polls >= emptiedPolls)
}

func isBlank(data []byte) bool { return len(bytes.Trim(data, " \t\r\n\ufeff")) == 0 }

// take puts waiting files in force, if they make a policy.
func (w *watcher) take(paths ...string) error {
	before := map[string]content{}
	for _, path := range paths {
		before[path], w.files.read[path] = w.files.read[path], w.waiting[path]
	}
	reloaded, _, err := w.compile()
	if err != nil {
		maps.Copy(w.files.read, before)
		return err
	}
	for _, path := range paths {
		delete(w.waiting, path)
	}
	w.changed(reloaded, nil)
	return nil
}
