package policy

import (
	"os"
	"slices"
	"strings"
)

// Tool is a program whose configuration names servers.
type Tool string

// The tools.
const (
	Kubernetes Tool = "kubernetes"
	SSH        Tool = "ssh"
)

var tools = []Tool{Kubernetes, SSH}

// Servers are those that some configuration names. The user chose them, so
// they count whatever addresses they have.
type Servers struct {
	Listed []Endpoint
	// Hashed, unless nil, knows those that cannot be listed. It is given a name
	// or an address, and port 0 for any.
	Hashed func(host string, port uint16) bool
}

func (s Servers) serve(a *Action) bool {
	local := loopbacks()
	for _, e := range s.Listed {
		same := e.Host != "" && e.Host == a.Host || e.Address.IsValid() && e.Address == a.Address ||
			e.Host == localhost && slices.Contains(local[:], a.Address)
		if same && (a.Lookup || e.Port == a.Port) {
			return true
		}
	}
	return s.Hashed != nil && (a.Host != "" && s.Hashed(a.Host, a.Port) || a.Address.IsValid() && s.Hashed(a.Address.String(), a.Port))
}

// A service is an entry of `services`: a tool, or a URL that may hold variables
// of guard's environment.
type service string

func (s service) String() string { return string(s) }

func parseService(text string) (service, error) {
	switch {
	case slices.Contains(tools, Tool(text)), strings.Contains(text, "${"):
		return service(text), nil
	case !strings.ContainsAny(text, ":."):
		return "", unknown("service", Tool(text), tools)
	}
	_, err := ParseEndpoint(text)
	return service(text), err
}

// servers finds those of a service. A URL has none if a variable in it is unset
// or spoils it.
func (p *Policy) servers(v view, s service) Servers {
	if slices.Contains(tools, Tool(s)) {
		return p.envIn(v).Servers(Tool(s), func(file string) bool { return p.everAllows(v, Action{Path: file}) })
	}
	complete := true
	text := os.Expand(string(s), func(name string) string {
		value := p.envIn(v).getenv(name)
		complete = complete && value != ""
		return value
	})
	if e, err := ParseEndpoint(text); complete && err == nil {
		return Servers{Listed: []Endpoint{e}}
	}
	return Servers{}
}
