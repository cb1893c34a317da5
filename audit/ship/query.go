package ship

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"guard/audit"
)

// clause is a query of the search API. Values only ever get into one as JSON,
// and never through a query language of strings.
type clause = json.RawMessage

// object is a JSON object on its way to a server.
type object = map[string]any

func encoded(o object) clause {
	data, _ := json.Marshal(o) // it holds only text, numbers and other clauses
	return data
}

func allOf(clauses ...clause) clause {
	return encoded(object{"bool": object{"filter": append([]clause{}, clauses...)}})
}

func anyOf(clauses ...clause) clause {
	return encoded(object{"bool": object{"should": clauses, "minimum_should_match": 1}})
}

func not(c clause) clause { return encoded(object{"bool": object{"must_not": c}}) }

func has(field string) clause { return encoded(object{"exists": object{"field": field}}) }

func is[T any](field string, values ...T) clause {
	return encoded(object{"terms": object{field: values}})
}

func compares[T int64 | uint64](field, operator string, value T) clause {
	return encoded(object{"range": object{field: object{operator: value}}})
}

// isText leaves to the caller's own filter a value that the server has not indexed.
func isText[T ~string](field string, values ...T) clause {
	var texts []audit.Text
	for _, value := range values {
		if value == "" || len(value) > audit.Searchable {
			return allOf()
		}
		texts = append(texts, audit.Text(value))
	}
	return is(field, texts...)
}

// narrowing selects all that a filter does, and as little else as the server can
// tell. The filter itself has the last word, so both sources answer alike.
func narrowing(f *audit.Filter) clause {
	all := []clause{not(is("event", audit.Exit))}
	add := func(given bool, c func() clause) {
		if given {
			all = append(all, c())
		}
	}
	for field, values := range map[string][]string{"matched_rule": f.Rules, "tool_call_id": f.ToolCalls, "snapshot_id": f.Snapshots} {
		add(len(values) > 0, func() clause { return isText(field, values...) })
	}
	add(len(f.Users) > 0, func() clause { return isText("user", f.Users...) })
	add(len(f.Events) > 0, func() clause { return isText("event", f.Events...) })
	add(len(f.Decisions) > 0, func() clause { return isText("decision", f.Decisions...) })
	add(len(f.PIDs) > 0 && !slices.Contains(f.PIDs, 0), func() clause { return is("pid", f.PIDs...) })
	add(len(f.Mentions) > 0 && len(f.Mentions) <= mostTerms, func() clause {
		return anyOf(isText("request_id", f.Mentions...), isText("grant_id", f.Mentions...), isText("snapshot_id", f.Mentions...))
	})
	add(f.Refused, func() clause { return is("decision", audit.Deny, audit.Ask) })
	add(f.Notable, func() clause {
		return anyOf(not(is("decision", audit.Allow)), is("event", audit.Exec, audit.Check), has("snapshot_id"), has("grant_id"))
	})
	add(!f.Since.IsZero(), func() clause { return compares("timestamp", "gte", f.Since.UnixMilli()) })
	add(!f.Until.IsZero(), func() clause { return compares("timestamp", "lte", f.Until.UnixMilli()) })
	add(len(f.Paths) > 0, func() clause { return like(f.Paths, pathPattern, "path", "target", "exe") })
	add(len(f.Hosts) > 0, func() clause { return like(f.Hosts, hostPattern, "host", "address") })
	add(len(f.Commands) > 0, func() clause { return like(f.Commands, wordsPattern, "command", "exe", "subject") })
	return allOf(all...)
}

// The servers' default limits are 65,536 terms and 1,024 clauses.
const (
	mostTerms   = 60_000
	mostClauses = 200
)

func like(values []string, pattern func(string) string, fields ...string) clause {
	if len(values)*len(fields) > mostClauses {
		return allOf()
	}
	either := []clause{is("long", true)}
	for _, value := range values {
		for _, field := range fields {
			either = append(either, encoded(object{"wildcard": object{field: pattern(value)}}))
		}
	}
	return anyOf(either...)
}

// pathPattern keeps a glob's longest literal stretch. A match may lack the slashes
// at its ends, as dir/** matches dir.
func pathPattern(glob string) string {
	stretches := literals(glob, "")
	for i := range stretches[1:] {
		stretches[i+1] = strings.Trim(stretches[i+1], "/")
	}
	first := strings.TrimRight(stretches[0], "/")
	if stretches[0] = first; first == longest(stretches) {
		return wildcard(first) + "*"
	}
	return "*" + wildcard(longest(stretches)) + "*"
}

// hostPattern leaves out what may be the port, which has a field of its own.
func hostPattern(glob string) string {
	stretches := slices.DeleteFunc(literals(glob, ":[]/"), func(s string) bool { return strings.Trim(s, "-0123456789") == "" })
	return "*" + wildcard(longest(stretches)) + "*"
}

func wordsPattern(words string) string {
	return "*" + wildcard(longest(strings.FieldsFunc(words, func(r rune) bool { return r == utf8.RuneError }))) + "*"
}

// literals returns the stretches that are in every match of a glob, and in the glob
// itself, which a filter also takes as it stands. The first is at the start, and
// may be empty.
func literals(glob, separators string) []string {
	stretches := []string{""}
	escaped, inClass, braces := false, false, 0
	for _, r := range glob {
		literal := false
		switch {
		case escaped:
			escaped = false
		case r == '\\':
			escaped = true
		case inClass || r == '[':
			inClass = r != ']'
		case r == '{':
			braces++
		case r == '}':
			braces = max(0, braces-1)
		default:
			literal = braces == 0 && r != utf8.RuneError && !strings.ContainsRune("*?"+separators, r)
		}
		if literal {
			stretches[len(stretches)-1] += string(r)
		} else {
			stretches = append(stretches, "")
		}
	}
	return stretches
}

func longest(texts []string) (text string) {
	for _, t := range texts {
		if len(t) > len(text) {
			text = t
		}
	}
	return text
}

// wildcard returns the pattern for the start of a text. A long one would be too
// complex for the server.
func wildcard(text string) string {
	const most = 100
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`).Replace(strings.ToValidUTF8(text[:min(len(text), most)], ""))
}
