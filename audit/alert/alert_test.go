package alert

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"guard/audit"
	"guard/audit/wire"
)

var session = &audit.Session{ID: "s", User: "u", Hostname: "h"}

func denied(rule, path string) *audit.Record {
	return &audit.Record{Event: audit.Read, Decision: audit.Deny, Rule: rule, Path: path}
}

func TestWhatAlerts(t *testing.T) {
	for _, c := range []struct {
		session audit.Kind
		record  audit.Record
		want    Kind
	}{
		{"", *denied("r", "/a"), Refusal},
		{"", audit.Record{Decision: audit.Ask, Outcome: audit.Expired}, Refusal},
		{"", audit.Record{Decision: audit.Deny, Quiet: true}, Quiet},
		{"", audit.Record{Decision: audit.Ask, Outcome: audit.Approved}, ""},
		{"", audit.Record{Decision: audit.Allow, GrantID: "g"}, ""},
		{"", audit.Record{Event: audit.Request}, Ask},
		{"", audit.Record{Event: audit.Policy}, ""},
		{"", audit.Record{Event: audit.Policy, Reason: "bad"}, Policy},
		{"", audit.Record{Event: audit.Snapshot}, ""},
		{audit.Desk, audit.Record{Event: audit.Approve}, Answer},
		{audit.Desk, audit.Record{Event: audit.Check, Decision: audit.Deny}, ""},
		{audit.Hook, audit.Record{Event: audit.Check, Decision: audit.Deny}, Refusal},
		{audit.Hook, audit.Record{Event: audit.Check, Decision: audit.Ask}, Ask},
	} {
		if got := kindOf(&audit.Session{Kind: c.session}, &c.record); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.record, got, c.want)
		}
	}
	if r := new(Receiver); r.wants(Quiet) || r.wants(Answer) || !r.wants(Ask) {
		t.Error("wrong defaults")
	}
}

func TestFoldsCountEveryRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		counted, want, singles := map[foldKey]int{}, map[foldKey]int{}, map[foldKey]int{}
		f := folder{length: time.Hour, folds: map[foldKey]*fold{}, pass: func(a alert) {
			key := foldKey{a.SessionID, a.Kind, a.Rule}
			if counted[key] += a.Count; a.Folded == "" {
				singles[key]++
			}
		}}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 99), 0, 300).Draw(t, "records") {
			a := newAlert(Refusal, &audit.Session{ID: fmt.Sprint(n % 2)}, denied(fmt.Sprint(n/2%2), fmt.Sprint(n/4)))
			key := foldKey{a.SessionID, a.Kind, a.Rule}
			want[key]++
			if f.add(a); singles[key] == 0 || singles[key] > burst {
				t.Fatalf("%d went out singly", singles[key])
			}
		}
		if f.close(); fmt.Sprint(counted) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", counted, want)
		}
	})
}

func TestAFoldEndsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []string
		f := folder{length: time.Minute, folds: map[foldKey]*fold{}, pass: func(a alert) { got = append(got, a.sentence()+"; "+string(a.Approve)) }}
		refused := &audit.Record{Event: audit.Write, Path: "/a", Decision: audit.Ask, Outcome: audit.Refused, Rule: "r", RequestID: "7"}
		f.add(newAlert(Ask, session, &audit.Record{Event: audit.Request, Subject: "write /a", Rule: "r", RequestID: "7"}))
		for range 4 {
			f.add(newAlert(Refusal, session, refused))
		}
		time.Sleep(time.Minute + time.Second)
		f.mu.Lock()
		defer f.mu.Unlock()
		want := "asks to allow write /a (rule r); guard approve 7\ndenied write /a (rule r); guard approve 7\n2 more: denied write /a (rule r); guard approve 7"
		if strings.Join(got, "\n") != want || len(f.folds) != 0 {
			t.Errorf("got %q", got)
		}
	})
}

func TestHostileTextStaysText(t *testing.T) {
	pieces := []string{"<!channel>", "<https://a|b>", "@here", "*b*", "&lt;", "\x1b[2J", "\n", "\xff", "\u202e", `"`, "\x01", "é"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 5).Draw(t, "pieces"), "")
		text = strings.Repeat(text, rapid.SampledFrom([]int{1, 5000}).Draw(t, "times"))
		a := newAlert(Refusal, &audit.Session{ID: "s", User: "u", Hostname: "h", Workspace: text, Labels: map[string]string{"l": text}},
			&audit.Record{Event: audit.Read, Decision: audit.Deny, Path: text, Rule: text, Reason: text, During: text})
		var plain alert
		if err := json.Unmarshal(a.json(), &plain); err != nil || string(plain.Subject) != audit.Clip(audit.MaskPath(text), longestField) || plain.Message != audit.Printable(plain.Message) {
			t.Fatalf("%v: %s", err, a.json())
		}
		if line := fitted(a); len(line) > wire.MaxText || !json.Valid(line) || strings.Contains(string(line), "\n") {
			t.Fatalf("for syslog: %s", line)
		}
		var slack slackPayload
		if err := json.Unmarshal(slackMessage(&a), &slack); err != nil || slack.Text != "guard denied read (u on h)" || len(slack.Blocks) != 3 {
			t.Fatalf("%v: %+v", err, slack)
		}
		for _, block := range slack.Blocks {
			if b := block.Text; b.Type != "plain_text" || strings.ContainsAny(b.Text, "<>\n\x1b\u202e") || utf8.RuneCountInString(b.Text) > 3000 {
				t.Fatalf("%+v", b)
			}
		}
	})
}

// serve returns a sender to a server that answers each alert with a status.
func serve(t *testing.T, answer func(alert, http.Header) int) *Sender {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var a alert
		if err := json.NewDecoder(r.Body).Decode(&a); err != nil {
			t.Error(err)
		}
		w.WriteHeader(answer(a, w.Header()))
	}))
	t.Cleanup(server.Close)
	return New([]Receiver{{Webhook: &wire.HTTP{URL: server.URL}, File: "f", Line: 1}})
}

func TestPassingFailuresAreTriedAgain(t *testing.T) {
	t.Parallel()
	got, statuses := make(chan alert, 9), []int{429, 404, 200}
	var calls atomic.Int32
	s := serve(t, func(a alert, header http.Header) int {
		header.Set("Retry-After", "1")
		got <- a
		return statuses[calls.Add(1)-1]
	})
	s.Send(session, denied("r", "/a"))
	s.Send(session, denied("r", "/b"))
	if first, again, next := <-got, <-got, <-got; first.ID != again.ID || next.Subject != "/b" || next.Dropped != 1 {
		t.Errorf("got %+v, %+v, %+v", first, again, next)
	}
	if err := s.Close(); err == nil || !strings.Contains(err.Error(), "f:1: this receiver missed 1 alert: the server answered 404") {
		t.Errorf("got %v", err)
	}
}

func TestAStuckReceiverHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	s := serve(t, func(alert, http.Header) int { <-release; return 200 })
	for i := range 1000 {
		s.Send(&audit.Session{ID: fmt.Sprint(i)}, denied("r", "/a"))
	}
	start := time.Now()
	if err := s.Close(); err == nil || !strings.Contains(err.Error(), "missed 1000 alerts") || time.Since(start) > tryTimeout {
		t.Errorf("got %v after %v", err, time.Since(start))
	}
	s.Send(session, denied("r", "/late"))
}
