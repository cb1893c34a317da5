package policy

import (
	"strings"
	"time"
)

// Env is what a policy knows of its session. Every field must be set, but for
// those that may be empty.
type Env struct {
	// Dirs gives each variable's directories. A pattern whose variable has
	// none matches nothing.
	Dirs  map[Variable][]string
	Files Files
	// IsUser reports whether the session's user has a name, or is in an @group.
	IsUser func(name string) bool
	Labels map[string]string
	// Places are in order: a later one's labels override an earlier one's.
	Places []LabelledPlace
	// Environ is the environment that the tree starts with.
	Environ []string
	Now     func() time.Time
	Rates   *Rates
	// Servers reads a tool's configuration, less the files that are writable. It
	// is called only for a tool that a rule names.
	Servers func(tool Tool, writable func(path string) bool) Servers
	// Secret looks into a file, which fd holds unless it is 0. It may be nil.
	Secret func(path string, fd int) Secret
	// Moved lists the secrets that a variable has put elsewhere.
	Moved []Alias
	// Links returns the symbolic links in dir that a glob matches. It may be nil.
	Links func(dir, glob string) []Alias
	// Leads returns the symbolic links on the way from dir to what globs match. It may be nil.
	Leads func(dir string, globs []string) []Lead
	// IsNew reports whether a directory was made in this session, or is yet to be. It may be nil.
	IsNew func(dir string) bool
	// StateDirs are kept from the tree altogether. OwnFiles, and all beneath
	// them, can be read but not changed.
	StateDirs, OwnFiles []string
	// Account is the session as it would be with nothing of the user's: no variable,
	// flag, link or time zone. It needs no Rates, StateDirs or OwnFiles. If nil, it is
	// the session itself.
	Account *Env
}

func (e *Env) getenv(name string) string {
	for _, entry := range e.Environ {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}

// Files answers the questions about files that arise while compiling.
type Files interface {
	// Resolve returns the real path of one that need not exist, and the
	// symbolic links on the way.
	Resolve(path string) (string, []Hop)
	Read(path string) ([]byte, error)
}

// Hop is a symbolic link on the way to a file.
type Hop struct {
	// Link is the real path of the link itself.
	Link string
	// Rest is the part of the path that came after it: empty, or with a
	// leading slash.
	Rest string
}

// Layer is a source of rules. They are listed in the order in which they are
// tried.
type Layer uint8

// The layers.
const (
	LayerSelf Layer = iota
	LayerCentral
	LayerCentralProfile
	LayerAdmin
	LayerAdminProfile
	LayerUntrusted
	LayerUntrustedProfile
	LayerFlags
	LayerProject
	LayerUser
	LayerProfile
)

var layerNames = []string{
	"guard", "central", "central policy's profile", "admin", "admin's profile", "untrusted project", "untrusted project's profile",
	"--policy", "project", "user", "profile",
}

func (l Layer) String() string { return layerNames[l] }

func (l Layer) isProfile() bool {
	return l == LayerProfile || l == LayerCentralProfile || l == LayerAdminProfile || l == LayerUntrustedProfile
}

// A stack is a run of layers in which the first hit decides. The strictest of
// the stacks' decisions stands.
type stack uint8

const (
	stackSelf stack = iota
	// Each ceiling's stack is followed by the one for the account's view.
	stackCentral
	stackCentralAccount
	stackAdmin
	stackAdminAccount
	stackUntrusted
	stackMain
	stacks
)

func (s stack) isCeiling() bool { return stackCentral <= s && s <= stackAdminAccount }

func (s stack) view() view {
	if s == stackCentralAccount || s == stackAdminAccount {
		return accountView
	}
	return sessionView
}

func (l Layer) stack() stack {
	switch l {
	case LayerSelf:
		return stackSelf
	case LayerCentral, LayerCentralProfile:
		return stackCentral
	case LayerAdmin, LayerAdminProfile:
		return stackAdmin
	case LayerUntrusted, LayerUntrustedProfile:
		return stackUntrusted
	default:
		return stackMain
	}
}

// Source is a file in its layer.
type Source struct {
	Layer Layer
	*File
}
