package config

import (
	"context"
	"maps"
	"time"

	"guard/policy"
)

// pollInterval is short enough that two fit well within a second. A few stat
// calls see through links, renames and missing directories, as inotify would
// not.
const pollInterval = 200 * time.Millisecond

// Watch calls changed with the new policy whenever one of its files has
// changed, or with the error if the last good one must stay in force. It
// returns when ctx ends. Preconditions: one call at a time.
func (c *Config) Watch(ctx context.Context, changed func(*policy.Policy, error)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var last map[string]stamp
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			last = c.poll(last, changed)
		}
	}
}

// poll reloads if the files differ from what was read, but not from the last
// poll: a file caught half written may be a valid policy that lacks its denies.
func (c *Config) poll(last map[string]stamp, changed func(*policy.Policy, error)) map[string]stamp {
	now := make(map[string]stamp, len(c.files.read))
	for path := range c.files.read {
		now[path] = stampOf(path)
	}
	if maps.Equal(now, c.files.read) || !maps.Equal(now, last) {
		return now
	}
	c.files.read = maps.Clone(now)
	reloaded, _, err := c.compile()
	changed(reloaded, err)
	return now
}
