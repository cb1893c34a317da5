package config

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // the format of known_hosts
	"encoding/base64"
	"net"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"guard/policy"
)

const sshPort = 22

// sshFiles gathers what ssh's configuration and known hosts say.
type sshFiles struct {
	home string
	read func(path string) string

	blocks     []*sshBlock
	knownFiles []string
	listed     []policy.Endpoint
	hashed     []hashedHost
}

// An sshBlock is a Host line and the settings under it.
type sshBlock struct {
	patterns       []string
	hostName, port string
}

type hashedHost struct{ salt, sum []byte }

// sshServers returns the hosts that ssh's files name in full. A pattern names none.
func sshServers(home string, read func(path string) string) policy.Servers {
	s := &sshFiles{home: home, read: read, knownFiles: []string{home + "/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts"}}
	for _, file := range []string{home + "/.ssh/config", "/etc/ssh/ssh_config"} {
		s.readConfig(file, filepath.Dir(file), []string{"*"}, 0)
	}
	for _, block := range s.blocks {
		for _, alias := range block.patterns {
			s.list(s.destination(alias))
		}
	}
	for _, file := range s.knownFiles {
		s.readKnownHosts(file)
	}
	return policy.Servers{Listed: s.listed, Hashed: s.knows}
}

func (s *sshFiles) list(host, port string) {
	if e, err := policy.NewEndpoint(host, cmp.Or(port, strconv.Itoa(sshPort))); err == nil {
		s.listed = append(s.listed, e)
	}
}

// readConfig reads a file whose first lines are for the hosts of patterns, and
// whose includes are relative to dir.
func (s *sshFiles) readConfig(file, dir string, patterns []string, depth int) {
	const deepest = 3
	begin := func(patterns []string) *sshBlock {
		s.blocks = append(s.blocks, &sshBlock{patterns: patterns})
		return s.blocks[len(s.blocks)-1]
	}
	block := begin(patterns)
	for line := range strings.Lines(s.read(file)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.FieldsFunc(line, func(r rune) bool { return r <= ' ' || r == '=' || r == '"' })
		if len(words) < 2 {
			continue
		}
		switch values := words[1:]; strings.ToLower(words[0]) {
		case "host":
			block = begin(values)
		case "match":
			block = begin(nil)
		case "hostname":
			block.hostName = cmp.Or(block.hostName, values[0])
		case "port":
			block.port = cmp.Or(block.port, values[0])
		case "userknownhostsfile", "globalknownhostsfile":
			s.knownFiles = append(s.knownFiles, s.files(values, dir)...)
		case "include":
			for _, included := range s.files(values, dir) {
				if depth < deepest {
					s.readConfig(included, dir, block.patterns, depth+1)
				}
			}
			block = begin(block.patterns)
		}
	}
}

// files expands globs that may be relative to dir, or to home.
func (s *sshFiles) files(globs []string, dir string) (all []string) {
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace
	for _, glob := range globs {
		if rest, ok := strings.CutPrefix(glob, "~/"); ok {
			glob = literal(s.home) + "/" + rest
		} else if !filepath.IsAbs(glob) {
			glob = literal(dir) + "/" + glob
		}
		matches, _ := filepath.Glob(glob)
		all = append(all, matches...)
	}
	return all
}

// destination returns where an alias leads. As in ssh, the first value counts.
func (s *sshFiles) destination(alias string) (host, port string) {
	if strings.ContainsAny(alias, "*?!") {
		return "", ""
	}
	for _, block := range s.blocks {
		if block.isFor(alias) {
			host, port = cmp.Or(host, block.hostName), cmp.Or(port, block.port)
		}
	}
	return strings.ReplaceAll(cmp.Or(host, alias), "%h", alias), port
}

func (b *sshBlock) isFor(alias string) (named bool) {
	for _, pattern := range b.patterns {
		glob, negated := strings.CutPrefix(pattern, "!")
		if matched, _ := path.Match(glob, alias); matched {
			if named = true; negated {
				return false
			}
		}
	}
	return named
}

func (s *sshFiles) readKnownHosts(file string) {
	for line := range strings.Lines(s.read(file)) {
		// A line that starts with @ is about a revoked key or an authority.
		words := strings.Fields(line)
		if len(words) < 3 || strings.ContainsAny(words[0], "#@") {
			continue
		}
		if hash, ok := strings.CutPrefix(words[0], "|1|"); ok {
			salt, sum, _ := strings.Cut(hash, "|")
			s.hashed = append(s.hashed, hashedHost{decoded(salt), decoded(sum)})
			continue
		}
		for name := range strings.SplitSeq(words[0], ",") {
			host, port, err := net.SplitHostPort(name)
			if err != nil {
				host = name
			}
			s.list(host, port)
		}
	}
}

// decoded returns too little for bad base64, which then matches no hash.
func decoded(text string) []byte {
	data, _ := base64.StdEncoding.DecodeString(text)
	return data
}

// knows implements policy.Servers.Hashed. The port is inside the hash, so "any"
// can only mean those that ssh's files mention.
func (s *sshFiles) knows(host string, port uint16) bool {
	ports := []string{strconv.Itoa(cmp.Or(int(port), sshPort))}
	for _, block := range s.blocks {
		if port == 0 && block.port != "" && !slices.Contains(ports, block.port) {
			ports = append(ports, block.port)
		}
	}
	return slices.ContainsFunc(ports, func(port string) bool {
		name := host
		if port != strconv.Itoa(sshPort) {
			name = "[" + host + "]:" + port
		}
		return slices.ContainsFunc(s.hashed, func(h hashedHost) bool {
			mac := hmac.New(sha1.New, h.salt)
			_, _ = mac.Write([]byte(name))
			return hmac.Equal(mac.Sum(nil), h.sum)
		})
	})
}
