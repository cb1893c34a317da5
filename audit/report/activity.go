package report

import "guard/audit"

// slots is the number of columns in the timeline's chart.
const slots = 120

// activity counts operations in equal parts of the session's time.
type activity struct {
	Programs    [slots]int `json:"programs"`
	Reads       [slots]int `json:"reads"`
	Changes     [slots]int `json:"changes"`
	Connections [slots]int `json:"connections"`
	Refusals    [slots]int `json:"refusals"`

	session *audit.Info
}

func newActivity(session *audit.Info) *activity { return &activity{session: session} }

func (a *activity) add(e *audit.Entry) {
	part := float64(e.Time.Sub(a.session.Start)) / float64(max(1, a.session.Duration))
	slot := int(min(max(part*slots, 0), slots-1))
	switch {
	case e.Quiet || e.Retold():
	case e.Refused():
		a.Refusals[slot]++
	case e.Event == audit.Exec:
		a.Programs[slot]++
	case e.Event == audit.Read:
		a.Reads[slot]++
	case e.Event == audit.Write || e.Event == audit.Delete:
		a.Changes[slot]++
	case e.Event == audit.Connect:
		a.Connections[slot]++
	}
}
