package audit

import (
	"strings"
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2027, 1, 2, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	const layout = "01-02 15:04:05"
	for text, want := range map[string]string{
		"now": "01-02 12:00:00", "90s": "01-02 11:58:30", "-10m": "01-02 11:50:00", "1h30m": "01-02 10:30:00", "1.5h": "01-02 10:30:00",
		"2 hours ago": "01-02 10:00:00", "1 day 2 min": "01-01 11:58:00", "1w": "12-26 12:00:00",
		"today": "01-02 00:00:00 to 01-02 23:59:59", "Yesterday": "01-01 00:00:00 to 01-01 23:59:59", "2026-12-30": "12-30 00:00:00 to 12-30 23:59:59",
		"9:30": "01-02 09:30:00", "09:30:15": "01-02 09:30:15", "9am": "01-02 09:00:00", "yesterday 3:15pm": "01-01 15:15:00",
		"2027-01-01 08:00": "01-01 08:00:00", "2027-01-01T08:00:00.123Z": "01-01 10:00:00", "2027-01-01 08:00:00 UTC": "01-01 10:00:00",
		"2027-01-01T08:00:00-01:00": "01-01 11:00:00", "@1798761600": "01-01 02:00:00",
		"1 year ago": "01-02 12:00:00", "1mo": "12-03 02:00:00", "1H30M AGO": "01-02 10:30:00", "6M": "error", "6M ago": "error",
		"": "error", "10": "error", "soon": "error", "3 moons ago": "error", "25:00": "error", "2027-02-30": "error", "@x": "error",
	} {
		first, last, err := ParseTime(text, now)
		got := first.In(now.Location()).Format(layout)
		if err != nil {
			got = "error"
		} else if !last.Equal(first) {
			got += " to " + last.Format(layout)
		}
		if got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
}

func TestParseDuration(t *testing.T) {
	const halfYear = 4380 * time.Hour
	for text, want := range map[string]time.Duration{
		"6m": 6 * time.Minute, "6MIN": 6 * time.Minute, "1H30M": 90 * time.Minute, "1.5 h": 90 * time.Minute, "0.001s": time.Millisecond,
		"6mo": halfYear, "6 months": halfYear, " 6 Months ": halfYear, "0.5y": halfYear, "1y 6mo": 3 * halfYear,
		"1y": 365 * day, "1 year": 365 * day, "12 months": 365 * day, "999 years": 100 * 365 * day,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for want, texts := range map[string][]string{
		"could mean 6 minutes or 6 months; write 6min or 6mo": {"6M", "6 M", "1y6m"},
		"a decimal mark or a thousands separator":             {"1.000 days", "1,5h", "1,000d"},
		"is not a length of time":                             {"", " ", "6", "0s", "now", "-1h", "-6M", "1h ago", "6M 2 moons", "1e3s", "1.d"},
	} {
		for _, text := range texts {
			if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q is %v, %v; want %s", text, got, err, want)
			}
		}
	}
}
