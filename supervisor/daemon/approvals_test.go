package daemon

import (
	"strings"
	"testing"
	"time"

	"guard/audit"
	"guard/supervisor/approval"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
)

func (h *host) storeOf(who string, asAdmin bool) *link.Store {
	return &link.Store{Socket: h.socket(who), AsAdmin: asAdmin}
}

// file leaves a request that lies about its user.
func (h *host) file(who string, admin bool) approval.Request {
	r := approval.Request{User: "root", DeniedBy: "root", Admin: admin}
	r.Ops, r.SHA256 = []audit.Event{audit.Exec}, who
	r, _, err := h.storeOf(who, false).File(r)
	h.must(err)
	return r
}

// boast returns a grant that lies about everyone.
func (h *host) boast(r approval.Request) approval.Grant {
	g, err := r.Grant("root", approval.Terms{TTL: time.Hour, Uses: 1})
	h.must(err)
	g.User, g.ByAdmin = "root", true
	return g
}

func (h *host) counts(s approval.Store, requests, grants int) {
	h.Helper()
	r, err := approval.Pending(s)
	h.must(err)
	g, err := s.Grants()
	if h.must(err); len(r) != requests || len(g) != grants {
		h.Fatalf("want %d requests and %d grants, got %+v and %+v", requests, grants, r, g)
	}
}

func TestUsersAnswerOnlyTheirOwn(t *testing.T) {
	h := newHost(t, nil)
	alice, bob, r := h.storeOf("alice", false), h.storeOf("bob", false), h.file("alice", false)
	h.counts(bob, 0, 0)
	h.refused(bob.Deny(r.ID, "alice"), "answered meanwhile")
	h.must(bob.Withdraw(r.ID))
	_, err := h.storeOf("bob", true).Requests()
	h.refused(err, "only an admin")
	_, err = h.storeOf("bob", true).Add(h.boast(r))
	h.refused(err, "only an admin")
	_, err = bob.Add(h.boast(r))
	h.must(err)
	h.counts(alice, 1, 0)

	g, err := alice.Add(h.boast(r))
	if h.must(err); r.User != "alice" || g.User != "alice" || g.Approver != "alice" || g.ByAdmin {
		t.Errorf("the daemon believed %+v and %+v", r, g)
	}
	h.must(bob.Revoke(g.ID))
	if left, _ := bob.Use(g.ID); left {
		t.Error("bob used alice's grant")
	}
	h.restart()
	h.counts(alice, 0, 1)
}

func TestOnlyAnAdminGivesAnAdminsYes(t *testing.T) {
	h := newHost(t, nil)
	alice, carol, r := h.storeOf("alice", false), h.storeOf("carol", true), h.file("alice", true)
	_, err := alice.Add(h.boast(r))
	h.refused(err, "wants an admin's approval")
	inAdvance := h.boast(r)
	inAdvance.Request = ""
	_, err = alice.Add(inAdvance)
	h.must(err)
	h.counts(alice, 1, 1)
	h.counts(h.storeOf("carol", false), 0, 0) // as her sessions see it

	g, err := carol.Add(h.boast(r))
	if h.must(err); g.User != "alice" || g.Approver != "carol" || !g.ByAdmin {
		t.Errorf("the grant is %+v", g)
	}
	h.counts(alice, 0, 2)
	// Its id cannot be given to another subject, nor its use be had back.
	other := g
	other.SHA256 = "another"
	if again, err := alice.Add(other); err != nil || again.SHA256 != g.SHA256 {
		t.Errorf("the grant became %+v, %v", again, err)
	}
	h.must(carol.Revoke(g.ID))
	h.counts(alice, 0, 1)
	h.must(carol.Deny(h.file("bob", false).ID, "root"))
	if all, _ := h.storeOf("bob", false).Requests(); all[0].DeniedBy != "carol" {
		t.Errorf("denied by %s", all[0].DeniedBy)
	}
}

func TestSelfApproval(t *testing.T) {
	h := newHost(t, func(d *config.Daemon) { d.SelfApproval = false })
	carol, r := h.storeOf("carol", true), h.file("carol", true)
	_, err := carol.Add(h.boast(r))
	h.refused(err, "an admin other than")
	h.settings.Daemon.SelfApproval = true
	h.must(h.Reload(h.settings))
	_, err = carol.Add(h.boast(r))
	h.must(err)
	h.counts(carol, 0, 1)
}

func TestApprovalsCannotFillTheDisk(t *testing.T) {
	h := newHost(t, nil)
	bob := h.storeOf("bob", false)
	_, _, err := bob.File(approval.Request{})
	h.refused(err, "must name an operation")
	r := h.file("bob", false)
	r.Diff, err = audit.Text(strings.Repeat("x", link.MaxCall-4096)), nil
	for i := 0; err == nil && i < 100; i++ {
		r.Session += "x"
		_, _, err = bob.File(r)
	}
	h.refused(err, "would pass 8 MiB")
	h.must(bob.Deny(r.ID, ""))
	h.file("alice", false)
}
