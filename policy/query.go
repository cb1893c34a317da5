package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// Query is an action as a person describes it. Exactly one of Argv, Shell,
// Read, Write, Delete, Connect and Listen is set.
type Query struct {
	Argv                                        []string
	Shell, Read, Write, Delete, Connect, Listen string
	// By is the command that acts, or that starts the program. With Agent, it is
	// the agent's own process.
	By    string
	Agent bool
	// Address is what the name in Connect resolves to, and Own says that the
	// server is the tree's.
	Address string
	Own     bool
}

// Actions describes each action that the query names.
func (q Query) Actions() (actions []string) {
	for _, action := range [][2]string{
		{"exec", strings.Join(q.Argv, " ")}, {"shell", q.Shell}, {"read", q.Read}, {"write", q.Write}, {"delete", q.Delete},
		{"connect", q.Connect}, {"listen", q.Listen},
	} {
		if action[1] != "" {
			actions = append(actions, action[0]+" "+action[1])
		}
	}
	return actions
}

// Network returns the action of a Connect or a Listen, with no program, and a
// socket's path as it was written.
func (q Query) Network() (Action, error) {
	socket := strings.HasPrefix(q.Connect, "@") || strings.HasPrefix(q.Connect, "$") ||
		strings.Contains(q.Connect, "/") && !strings.Contains(q.Connect, "://")
	switch {
	case q.Address != "" && (socket || q.Connect == ""):
		return Action{}, errors.New("address says what a name resolves to; give it with a connect to NAME:PORT")
	case q.Own && q.Connect == "":
		return Action{}, errors.New("own says whose a server is; give it with a connect")
	case q.Connect == "":
		return listening(q.Listen)
	case socket:
		return Action{Op: Connect, Path: q.Connect, Own: q.Own}, nil
	}
	e, err := ParseEndpoint(q.Connect)
	if err != nil {
		return Action{}, err
	}
	if e.Host == localhost {
		e.Address = loopbacks()[0]
	}
	if q.Address != "" {
		if e.Address, err = netip.ParseAddr(q.Address); err != nil {
			return Action{}, fmt.Errorf("%q is not an address, such as 10.0.0.1", q.Address)
		}
	}
	return Action{Op: Connect, Host: e.Host, Address: e.Address.Unmap(), Port: e.Port, Own: q.Own}, nil
}

// listening reads ADDRESS:PORT, or a port alone for every address.
func listening(text string) (Action, error) {
	address, port, err := net.SplitHostPort(text)
	if err != nil {
		port = text
	}
	e, err := NewEndpoint(cmp.Or(address, "0.0.0.0"), port)
	if e.Host == localhost {
		e.Address = loopbacks()[0]
	}
	if err != nil || !e.Address.IsValid() {
		return Action{}, fmt.Errorf("%q is not an address and a port, such as 0.0.0.0:8080, or a port alone", text)
	}
	return Action{Op: Listen, Address: e.Address, Port: e.Port}, nil
}
