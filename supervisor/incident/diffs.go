package incident

import "guard/audit/report"

func diffs() func(string, func(string) bool) ([]report.Diff, error) {
	return func(string, func(string) bool) ([]report.Diff, error) { return nil, nil }
}
