package snapshot

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgress(t *testing.T) {
	for _, c := range []struct {
		terminal bool
		step     time.Duration
		want     string
	}{
		{true, time.Millisecond, ""},
		{true, 100 * time.Millisecond, "\rguard: restoring: 50%\rguard: restoring: 100%\r\x1b[K"},
		{false, 100 * time.Millisecond, ""},
		{false, time.Second, "guard: restoring: 50%\nguard: restoring: 100%\n"},
	} {
		s := newSite(t, Limits{})
		s.sh("echo x | tee a b; head -c 65536 /dev/urandom > large")
		id := s.command(call{"unlink", "a", ""}, call{"unlink", "b", ""}, call{"unlink", "large", ""})
		var steps [][2]int
		_, err := s.store.Rollback([]string{id}, RollbackOptions{Progress: func(done, total int) { steps = append(steps, [2]int{done, total}) }})
		s.must(err)
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			bar := NewProgress(&out, c.terminal)
			for _, step := range steps {
				time.Sleep(c.step)
				bar.Show(step[0], step[1])
			}
			if bar.End(); out.String() != c.want {
				t.Errorf("%+v: got %q for %v", c, out.String(), steps)
			}
		})
	}
}
