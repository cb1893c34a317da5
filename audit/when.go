package audit

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Timestamp writes a time as the log does.
func Timestamp(t time.Time) string { return t.UTC().Format(timeLayout) }

// ParseTime reads a time as people type it, in the zone of now unless it names
// one. It returns the first and last moments meant, which differ for a day.
func ParseTime(text string, now time.Time) (first, last time.Time, err error) {
	spelling := strings.ToUpper(strings.TrimSpace(text))
	today := now.Format(time.DateOnly)
	spelling = strings.NewReplacer("TODAY", today, "YESTERDAY", now.AddDate(0, 0, -1).Format(time.DateOnly)).Replace(spelling)
	if t, err := time.ParseInLocation(time.DateOnly, spelling, now.Location()); err == nil {
		return t, t.AddDate(0, 0, 1).Add(-time.Nanosecond), nil
	}
	for _, full := range []string{spelling, today + " " + spelling} {
		if t, ok := parseDateTime(full, now.Location()); ok {
			return t, t, nil
		}
	}
	if seconds, ok := strings.CutPrefix(spelling, "@"); ok {
		if n, err := strconv.ParseInt(seconds, 10, 64); err == nil {
			return time.Unix(n, 0), time.Unix(n, 0), nil
		}
	}
	if age, ok := parseAge(spelling); ok {
		return now.Add(-age), now.Add(-age), nil
	}
	return first, last, fmt.Errorf("%q is not a time; try 10m, \"2 hours ago\", yesterday, 14:30 or \"2027-01-02 14:30\"", text)
}

// ParseDuration reads a length of time as people type it: 15m, 1h30m, "30 days".
func ParseDuration(text string) (time.Duration, error) {
	spelling := strings.ToUpper(strings.TrimSpace(text))
	if length, ok := parseAge(spelling); ok && length > 0 && spelling[0] != '-' && !strings.HasSuffix(spelling, "AGO") {
		return length, nil
	}
	return 0, fmt.Errorf("%q is not a length of time; try 90s, 15m, 2h or 30d", text)
}

func parseDateTime(text string, zone *time.Location) (time.Time, bool) {
	for _, date := range []string{"2006-01-02 ", "2006-01-02T"} {
		for _, clock := range []string{"15:04", "15:04:05", "3:04PM", "3PM"} {
			for _, offset := range []string{"", "Z07:00", "Z0700", " Z0700", " UTC"} {
				in := zone
				if offset != "" {
					in = time.UTC
				}
				if t, err := time.ParseInLocation(date+clock+offset, text, in); err == nil {
					return t, true
				}
			}
		}
	}
	return time.Time{}, false
}

// parseAge reads NOW, 90M, -1H30M and 2 DAYS AGO.
func parseAge(text string) (age time.Duration, ok bool) {
	if text == "NOW" {
		return 0, true
	}
	const oldest = 100 * 365 * day // well short of an overflow
	term := regexp.MustCompile(`^(\d+(?:\.\d+)?) *([A-Z]+) *`)
	text = strings.TrimPrefix(strings.TrimSuffix(text, " AGO"), "-")
	for text != "" {
		match := term.FindStringSubmatch(text)
		if match == nil {
			return 0, false
		}
		n, err := strconv.ParseFloat(match[1], 64)
		unit := unitNamed(match[2])
		if err != nil || unit == 0 {
			return 0, false
		}
		age, ok = time.Duration(min(float64(age)+n*float64(unit), float64(oldest))), true
		text = text[len(match[0]):]
	}
	return age, ok
}

func unitNamed(name string) time.Duration {
	switch name {
	case "MS":
		return time.Millisecond
	case "S", "SEC", "SECS", "SECOND", "SECONDS":
		return time.Second
	case "M", "MIN", "MINS", "MINUTE", "MINUTES":
		return time.Minute
	case "H", "HR", "HRS", "HOUR", "HOURS":
		return time.Hour
	case "D", "DAY", "DAYS":
		return day
	case "W", "WEEK", "WEEKS":
		return 7 * day
	}
	return 0
}
