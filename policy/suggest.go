package policy

import (
	"fmt"
	"strings"
)

// unknown is the error for a word that is not among known. It names the
// nearest, or else all.
func unknown[S ~string](what string, word S, known []S) error {
	names := make([]string, len(known))
	nearest, least := "", 1+min(2, len(word)/2)
	for i, name := range known {
		names[i] = string(name)
		if d := distance(strings.ToLower(string(word)), strings.ToLower(names[i])); d < least {
			nearest, least = names[i], d
		}
	}
	if nearest != "" {
		return fmt.Errorf("unknown %s %q; did you mean %q?", what, word, nearest)
	}
	return fmt.Errorf("unknown %s %q; use one of: %s", what, word, strings.Join(names, ", "))
}

// distance counts the edits that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
