package alert

import (
	"sync"
	"time"

	"guard/audit"
)

const (
	defaultFold = time.Minute
	// burst is how many different alerts of one rule go out singly in a fold.
	burst = 10
	// echo is how soon after a question a refusal is the same piece of news.
	echo = 2 * time.Second
)

// A folder passes on the first of each alert at once, and the number of its
// repeats when its fold ends.
type folder struct {
	length time.Duration
	// pass is called with mu held, and must not wait.
	pass func(alert)

	mu     sync.Mutex
	folds  map[foldKey]*fold
	closed bool
}

// One session's flood, or one rule's, hides nothing of another's.
type foldKey struct {
	session string
	kind    Kind
	rule    audit.Text
}

type fold struct {
	timer *time.Timer
	// Each of these is the latest of its sort, and counts those not passed on.
	sent   []alert
	others alert
}

func (f *folder) add(a alert) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed || f.echoes(&a) {
		return
	}
	key := foldKey{a.SessionID, a.Kind, a.Rule}
	current := f.folds[key]
	if current == nil {
		current = &fold{timer: time.AfterFunc(f.length, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.end(key)
		})}
		f.folds[key] = current
	}
	for i := range current.sent {
		if sent := &current.sent[i]; sent.Event == a.Event && sent.Subject == a.Subject && sent.RequestID == a.RequestID && sent.Reason == a.Reason {
			a.Count, a.Folded = sent.Count+1, repeats
			*sent = a
			return
		}
	}
	if len(current.sent) == burst {
		a.Count, a.Folded = current.others.Count+1, others
		current.others = a
		return
	}
	f.pass(a)
	a.Count = 0
	current.sent = append(current.sent, a)
}

// echoes reports whether a is the refusal that goes with a question just sent,
// as under --ask deny. Later tries are news again.
func (f *folder) echoes(a *alert) bool {
	asked := f.folds[foldKey{a.SessionID, Ask, a.Rule}]
	if a.Kind != Refusal || a.RequestID == "" || asked == nil {
		return false
	}
	for i := range asked.sent {
		if sent := &asked.sent[i]; sent.RequestID == a.RequestID && !sent.echoed && a.time.Sub(sent.time) < echo {
			sent.echoed = true
			return true
		}
	}
	return false
}

// Precondition: f.mu is held.
func (f *folder) end(key foldKey) {
	ended := f.folds[key]
	if ended == nil {
		return
	}
	ended.timer.Stop()
	delete(f.folds, key)
	for _, a := range append(ended.sent, ended.others) {
		if a.Count > 0 {
			f.pass(a)
		}
	}
}

// close ends every fold. Nothing is passed on afterwards.
func (f *folder) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key := range f.folds {
		f.end(key)
	}
	f.closed = true
}
