package approval

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"guard/audit"
	"guard/policy"
)

// Subject is what a yes is given to: a command, or some other operation.
type Subject struct {
	Ops []audit.Event `json:"ops"`
	Command
	Act
}

// Command is all that the grant of a command binds.
type Command struct {
	// Line is for people, and masked. SHA256 is that of the normalised command.
	Line   audit.Text `json:"command,omitempty"`
	SHA256 string     `json:"sha256,omitempty"`
	Tier   string     `json:"tier,omitempty"`
	Cwd    audit.Text `json:"cwd,omitempty"`
	// Files lists the first of the scripts and manifests that FilesSHA256 covers.
	Files       []audit.Text `json:"files,omitempty"`
	FilesSHA256 string       `json:"files_sha256,omitempty"`
	// Context is the cluster, account or server that it would act on.
	Context audit.Text `json:"context,omitempty"`
	// Outside says that guard would run it outside the tree, for sudo.
	Outside bool `json:"outside,omitempty"`
}

// Act is an operation other than an exec.
type Act struct {
	Rule string `json:"rule,omitempty"`
	// Program is who acts, or empty if the tree could have written it.
	Program audit.Text `json:"program,omitempty"`
	Path    audit.Text `json:"path,omitempty"`
	// Beneath: Path is a new directory, and what is put in it belongs to it.
	Beneath bool `json:"beneath,omitempty"`
	// ContentSHA256 is that of the new content, where the question shows a diff.
	ContentSHA256 string `json:"content_sha256,omitempty"`
	// Host is a name or an address. No Port means any, as after a look-up.
	Host   audit.Text `json:"host,omitempty"`
	Port   int        `json:"port,omitempty"`
	Target audit.Text `json:"target,omitempty"`
	Like   Like       `json:"like,omitzero"`
}

// Like widens an act to those like it, for one command of the agent only.
type Like struct {
	// During is the SHA-256 of that command.
	During string `json:"during_sha256,omitempty"`
	// Dir holds the paths: directly or, with Deep, at any depth.
	Dir  audit.Text `json:"dir,omitempty"`
	Deep bool       `json:"deep,omitempty"`
}

func (s *Subject) isExec() bool { return s.Ops[0] == audit.Exec }

// covers reports whether a yes to s is one to other. Where and for which program
// that holds is the grant's business.
func (s *Subject) covers(other *Subject) bool {
	if s.isExec() || other.isExec() {
		return s.SHA256 == other.SHA256 && s.Tier == other.Tier && s.FilesSHA256 == other.FilesSHA256 &&
			s.Context == other.Context && s.Outside == other.Outside
	}
	switch {
	case s.Rule != other.Rule, s.ContentSHA256 != "" && s.ContentSHA256 != other.ContentSHA256:
		return false
	case s.Beneath && policy.Within(string(other.Path), string(s.Path)):
		return true
	case slices.ContainsFunc(other.Ops, func(op audit.Event) bool { return !slices.Contains(s.Ops, op) }):
		return false
	case s.Like.During != "" && s.Like.During == other.Like.During && s.Like.holds(string(other.Path)):
		return true
	}
	return s.Path == other.Path && s.Host == other.Host && s.Target == other.Target && (s.Port == other.Port || s.Port == 0 || other.Port == 0)
}

func (l Like) holds(file string) bool {
	return l.Dir == "" || path.Dir(file) == string(l.Dir) || l.Deep && policy.Within(file, string(l.Dir))
}

var temporary = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([^/])\.tmp(\.[0-9a-f]+)+$`) })

// Stem returns the file that a temporary file beside it is meant to replace, and
// any other path as it is.
func Stem(file string) string {
	if !strings.Contains(file, ".tmp") {
		return file
	}
	return temporary().ReplaceAllString(file, "$1")
}

// String says in a few words what would be done.
func (s *Subject) String() string {
	if s.isExec() {
		return string(s.Line)
	}
	return s.verbs() + " " + s.object()
}

func (s *Subject) verbs() string {
	verbs := make([]string, len(s.Ops))
	for i, op := range s.Ops {
		verbs[i] = string(op)
	}
	return strings.Join(verbs, ", ")
}

func (s *Subject) object() string {
	peer := audit.Record{Host: string(s.Host), Port: s.Port}
	return cmp.Or(string(s.Path), peer.Endpoint(), string(s.Target), "a process of the tree")
}

// Key tells subjects apart.
func (s *Subject) Key() string {
	text, _ := json.Marshal(s)
	return digest(text)
}

func digest[T string | []byte](data T) string {
	sum := sha256.Sum256([]byte(data))
	return hex.EncodeToString(sum[:])
}
