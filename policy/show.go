package policy

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Rule is a rule as it is printed. As YAML, it reads back as the same rule.
type Rule struct {
	Layer        string `json:"layer" yaml:"-"`
	File         string `json:"file" yaml:"-"`
	Line         int    `json:"line" yaml:"-"`
	ID           string `json:"id" yaml:"id"`
	Priority     int    `json:"priority" yaml:"priority,omitempty"`
	Action       string `json:"action" yaml:"action"`
	Force        bool   `json:"force,omitempty" yaml:"force,omitempty"`
	Approver     string `json:"approver,omitempty" yaml:"approver,omitempty"`
	Quiet        bool   `json:"quiet,omitempty" yaml:"quiet,omitempty"`
	RunsPrograms bool   `json:"runs_programs,omitempty" yaml:"runs_programs,omitempty"`
	Covered      *bool  `json:"covered,omitempty" yaml:"covered,omitempty"`
	Reason       string `json:"reason,omitempty" yaml:"reason,omitempty"`
	Match        Match  `json:"match" yaml:"match"`
}

// Match is a rule's conditions as they are printed.
type Match struct {
	Ops       []string            `json:"ops" yaml:"ops,flow"`
	Commands  []string            `json:"commands,omitempty" yaml:"commands,flow,omitempty"`
	Args      []string            `json:"args,omitempty" yaml:"args,omitempty"`
	Under     []string            `json:"under,omitempty" yaml:"under,flow,omitempty"`
	Role      []string            `json:"role,omitempty" yaml:"role,flow,omitempty"`
	Trusted   bool                `json:"trusted,omitempty" yaml:"trusted,omitempty"`
	NewFolder bool                `json:"new_folder,omitempty" yaml:"new_folder,omitempty"`
	Tier      []string            `json:"tier,omitempty" yaml:"tier,flow,omitempty"`
	Affects   []string            `json:"affects,omitempty" yaml:"affects,flow,omitempty"`
	Paths     []string            `json:"paths,omitempty" yaml:"paths,omitempty"`
	PathsNot  []string            `json:"paths_not,omitempty" yaml:"paths_not,omitempty"`
	Hosts     []string            `json:"hosts,omitempty" yaml:"hosts,omitempty"`
	Ports     []string            `json:"ports,omitempty" yaml:"ports,flow,omitempty"`
	Services  []string            `json:"services,omitempty" yaml:"services,omitempty"`
	Own       *bool               `json:"own,omitempty" yaml:"own,omitempty"`
	Kinds     []string            `json:"kinds,omitempty" yaml:"kinds,flow,omitempty"`
	Holds     []string            `json:"holds,omitempty" yaml:"holds,omitempty"`
	Secret    []string            `json:"secret,omitempty" yaml:"secret,flow,omitempty"`
	Settings  *Settings           `json:"settings,omitempty" yaml:"settings,omitempty"`
	Hours     []string            `json:"hours,omitempty" yaml:"hours,flow,omitempty"`
	Days      []string            `json:"days,omitempty" yaml:"days,flow,omitempty"`
	Rate      string              `json:"rate,omitempty" yaml:"rate,omitempty"`
	Users     []string            `json:"users,omitempty" yaml:"users,flow,omitempty"`
	Labels    map[string][]string `json:"labels,omitempty" yaml:"labels,flow,omitempty"`
	Env       []string            `json:"env,omitempty" yaml:"env,flow,omitempty"`
}

// Settings is the key `settings` as it is printed.
type Settings struct {
	Format string   `json:"format" yaml:"format"`
	Adds   []string `json:"adds,omitempty" yaml:"adds,omitempty"`
	Except []string `json:"except,omitempty" yaml:"except,omitempty"`
}

// Rules returns every rule in the order in which they are tried, also those
// for other users, labels and environments.
func (p *Policy) Rules() (rules []Rule) {
	for layer, r := range p.written() {
		rules = append(rules, r.printed(layer))
	}
	return rules
}

func (r *rule) printed(layer Layer) Rule {
	out := Rule{
		Layer: layer.String(), File: r.file.Name, Line: r.line, ID: r.id, Priority: r.priority,
		Action: r.action.String(), Force: r.force, Quiet: r.quiet, RunsPrograms: r.runsPrograms, Covered: r.covered, Reason: r.reason,
		Match: Match{
			Ops: r.ops.names(opNames), Commands: printAll(r.commands), Args: printExpressions(r.args), Under: printAll(r.under),
			Role: r.roles.names(roleNames), Trusted: r.trusted, Tier: r.tiers.names(tierNames), Affects: r.affects.names(reachNames),
			Paths: printAll(r.paths), PathsNot: printAll(r.pathsNot), Kinds: r.kinds.names(kindNames), Holds: printExpressions(r.holds),
			Secret: r.secret.names(secrecyNames), NewFolder: r.newFolder,
			Hosts: printAll(r.hosts), Ports: printAll(r.ports), Services: printAll(r.services), Own: r.own,
			Hours: printAll(r.hours), Days: r.days.names(dayNames), Rate: r.rate.text, Users: r.users, Labels: r.labels, Env: r.env,
		},
	}
	if r.admin {
		out.Approver = "admin"
	}
	if s := r.settings; s != nil {
		out.Match.Settings = &Settings{formatNames[s.format], printExpressions(s.adds), printExpressions(s.except)}
	}
	return out
}

func (s set[T]) names(all []string) (names []string) {
	for i, name := range all {
		if s.has(T(i)) {
			names = append(names, name)
		}
	}
	return names
}

func printAll[T fmt.Stringer](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, value.String())
	}
	return texts
}

func printExpressions(expressions []*regexp.Regexp) []string {
	texts := printAll(expressions)
	for i := range texts {
		texts[i] = strings.TrimPrefix(texts[i], expressionFlags)
	}
	return texts
}

// Show writes the merged policy as YAML, one document for each layer.
func (p *Policy) Show(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "# profile %s, version %q, sha256 %s\n", p.profile, p.version, p.sha256)
	for _, variable := range variables {
		fmt.Fprintf(&out, "# ${%s} %q\n", variable, p.env.Dirs[variable])
	}
	for layer := range LayerProfile + 1 {
		rules := slices.DeleteFunc(p.Rules(), func(r Rule) bool { return r.Layer != layer.String() })
		sources := slices.DeleteFunc(p.Sources(), func(s Source) bool { return s.Layer != layer })
		if len(sources) == 0 {
			continue
		}
		fmt.Fprintf(&out, "---\n# layer: %s\n", layer)
		doc := document{Tiers: map[string][]string{}}
		for _, source := range sources {
			for level, commands := range source.tiers {
				doc.Tiers[level.String()] = append(doc.Tiers[level.String()], commands...)
			}
			if source.zone != nil {
				doc.Timezone = source.zone.String()
			}
		}
		for _, r := range rules {
			doc.Rules = append(doc.Rules, remarked{r, Place(r.File, r.Line)})
		}
		if err := doc.write(&out); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// A document is a policy file to be printed.
type document struct {
	Profile  string              `yaml:"profile,omitempty"`
	Timezone string              `yaml:"timezone,omitempty"`
	Tiers    map[string][]string `yaml:"tiers,omitempty"`
	Rules    []remarked          `yaml:"-"`
}

// remarked is a rule with a comment above it.
type remarked struct {
	rule   Rule
	remark string
}

func (d document) write(w io.Writer) error {
	var top yaml.Node
	if err := top.Encode(d); err != nil {
		return err
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, r := range d.Rules {
		item := &yaml.Node{}
		if err := item.Encode(r.rule); err != nil {
			return err
		}
		item.HeadComment = r.remark
		list.Content = append(list.Content, item)
	}
	top.Style, top.Content = 0, append(top.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "rules"}, list)
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := encoder.Encode(&top); err != nil {
		return err
	}
	return encoder.Close()
}
