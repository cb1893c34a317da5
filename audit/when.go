package audit

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day   = 24 * time.Hour
	year  = 365 * day
	month = year / 12
)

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
	if age, err := parseAge(text, false); !errors.Is(err, errNoAge) {
		return now.Add(-age), now.Add(-age), err
	}
	return first, last, fmt.Errorf("%q is not a time; try 10m, \"2 hours ago\", yesterday, 14:30 or \"2027-01-02 14:30\"", text)
}

// ParseDuration reads a length of time as people type it: 15m, 1h30m, "30 days".
func ParseDuration(text string) (time.Duration, error) { return parseLength(text, false) }

// ParseRetention is ParseDuration for how long data is kept. There 6m is as likely
// to mean months as 6M is, and the wrong guess would delete the data.
func ParseRetention(text string) (time.Duration, error) { return parseLength(text, true) }

func parseLength(text string, long bool) (time.Duration, error) {
	spelling := strings.ToUpper(strings.TrimSpace(text))
	length, err := parseAge(text, long)
	if errors.Is(err, errNoAge) || err == nil && length == 0 || spelling[0] == '-' || strings.HasSuffix(spelling, "AGO") {
		return 0, fmt.Errorf("%q is not a length of time; try 90s, 15min, 2h, 30d, 6mo or 1y", text)
	}
	return length, err
}

// CheckSeparators refuses a quantity whose number depends on the writer's country.
func CheckSeparators(text string) error {
	if regexp.MustCompile(`\d,\d|(^|[^\d.])[1-9]\d{0,2}\.\d{3}($|\D)`).MatchString(text) {
		return fmt.Errorf("%q could have a decimal mark or a thousands separator; write the number like 1.5 or 1500", text)
	}
	return nil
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

var errNoAge = errors.New("not an age")

// parseAge reads now, 90m, -1H30M and 2 days ago. Any error but errNoAge says how
// the text is ambiguous. With long, months are as likely as minutes.
func parseAge(text string, long bool) (age time.Duration, err error) {
	const oldest = 100 * year // well short of an overflow
	if strings.EqualFold(strings.TrimSpace(text), "now") {
		return 0, nil
	}
	const term = `(\d+(?:[.,]\d+)?) *([a-zA-Z]+) *`
	whole := regexp.MustCompile(`^-?((?:` + term + `)+?)(?i: ago)?$`).FindStringSubmatch(strings.TrimSpace(text))
	if whole == nil {
		return 0, errNoAge
	}
	var previous time.Duration
	err = CheckSeparators(text)
	for _, match := range regexp.MustCompile(term).FindAllStringSubmatch(whole[1], -1) {
		number, name := match[1], match[2]
		unit := unitNamed(strings.ToUpper(name))
		if unit == 0 {
			return 0, errNoAge
		}
		if err == nil && previous != time.Hour && (name == "M" || name == "m" && (long || previous == year)) {
			err = fmt.Errorf("%q could mean %[2]s minutes or %[2]s months; write %[2]smin or %[2]smo", number+name, number)
		}
		n, _ := strconv.ParseFloat(number, 64) // a comma has been refused, and too much is infinity
		age, previous = time.Duration(min(float64(age)+n*float64(unit), float64(oldest))), unit
	}
	return age, err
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
	case "MO", "MOS", "MON", "MONTH", "MONTHS":
		return month
	case "Y", "YR", "YRS", "YEAR", "YEARS":
		return year
	}
	return 0
}
