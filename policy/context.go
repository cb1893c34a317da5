package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// A span is a part of the day, in minutes. One that ends before it starts
// passes midnight.
type span struct{ from, until int }

func parseSpan(text string) (span, error) {
	from, until, _ := strings.Cut(text, "-")
	s := span{minuteOfDay(from), minuteOfDay(until)}
	switch {
	case s.from < 0 || s.until < 0:
		return s, fmt.Errorf(`hours %q is not a span on the 24-hour clock, such as "18:00-09:00"`, text)
	case s.from == s.until:
		return s, fmt.Errorf(`hours %q is an empty span; the whole day is "00:00-24:00"`, text)
	}
	return s, nil
}

// minuteOfDay returns -1 for what is not a time.
func minuteOfDay(text string) int {
	if text = strings.TrimSpace(text); text == "24:00" {
		return 24 * 60
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		return -1
	}
	return t.Hour()*60 + t.Minute()
}

func (s span) String() string {
	return fmt.Sprintf("%02d:%02d-%02d:%02d", s.from/60, s.from%60, s.until/60, s.until%60)
}

func (s span) holds(minute int) bool {
	if s.from < s.until {
		return s.from <= minute && minute < s.until
	}
	return s.from <= minute || minute < s.until
}

// A day counts as time.Weekday does.
type day uint8

var dayNames = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}

func (m *match) readDays(n *yaml.Node) error {
	return texts(n, func(value string) error {
		for i, name := range dayNames {
			if strings.EqualFold(value, name) || strings.EqualFold(value, time.Weekday(i).String()) {
				m.days |= setOf(day(i))
				return nil
			}
		}
		return unknown("day", value, dayNames)
	})
}

func (m *match) timed() bool { return m.hours != nil || m.days != 0 }

// current reports whether a rule's hours and days hold now. A ceiling's go by the
// host's zone in either view.
func (p *Policy) current(r *entry) bool {
	now := p.env.Now()
	if r.stack.isCeiling() {
		now = p.env.Account.Now()
	}
	if r.file.zone != nil {
		now = now.In(r.file.zone)
	}
	minute := now.Hour()*60 + now.Minute()
	return r.days.admits(day(now.Weekday())) &&
		(r.hours == nil || slices.ContainsFunc(r.hours, func(s span) bool { return s.holds(minute) }))
}

func (m *match) readLabels(n *yaml.Node) error {
	m.labels = map[string][]string{}
	if n.Kind == yaml.MappingNode && len(n.Content) > 0 {
		return entries(n, func(key string, value *yaml.Node) error {
			var values []string
			err := readList(&values, one(verbatim), value)
			m.labels[key] = values
			return err
		})
	}
	return texts(n, func(label string) error {
		key, value, ok := strings.Cut(label, "=")
		if !ok {
			return fmt.Errorf("label %q has no value; write `labels: {%[1]s: VALUE}`", label)
		}
		m.labels[key] = append(m.labels[key], value)
		return nil
	})
}

func parseSwitch(name string) (string, error) {
	if strings.ContainsAny(name, "=$ ") {
		return "", fmt.Errorf("env %q is not a variable's name; write the name alone, such as CI", name)
	}
	return name, nil
}

// switchedOn reports whether a variable is set to anything but a no.
func (e *Env) switchedOn(name string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(e.getenv(name)))
}

// applies reports whether a rule's users and env hold. They are fixed
// for a session.
func (m *match) applies(env *Env) bool {
	return (m.env == nil || slices.ContainsFunc(m.env, env.switchedOn)) && (m.users == nil || slices.ContainsFunc(m.users, env.IsUser))
}
