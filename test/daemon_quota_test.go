package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestSessionPastItsQuota(t *testing.T) {
	for _, require := range []bool{true, false} {
		t.Run(fmt.Sprint("require=", require), func(t *testing.T) {
			s := serve(parallelBox(t), fmt.Sprintf("daemon: {require: %v, quota: 30KB}", require))
			session := s.start(s.host.User(s.Home, s.argv(s.script(`for i in $(seq 300); do /bin/true; done
until [ -e go-on ]; do sleep 0.05; done; touch unseen`)...)...))
			s.eventually("the gap is on record", func() bool {
				return strings.Contains(s.asRoot("guard", "log", "--all-users", "--json").stdout, "the copy of this session stops")
			})
			if !require {
				s.write("proj/go-on", "")
			}
			r := s.wait(session)
			if s.exists("proj/unseen") == require || strings.Contains(r.stderr, "stopped by guard's daemon, since the logs") != require {
				s.Error(r)
			}
			s.must(os.RemoveAll(s.path(".local/state/guard")))
			if r := s.asRoot("guard", "verify", "--all-users"); r.status != 1 || !strings.Contains(r.stdout, "reached the quota") {
				s.Error(r)
			}
		})
	}
}
