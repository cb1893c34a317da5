package harness

import (
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
)

// mcpClientVersion is the client of the official TypeScript SDK that the tests run.
const mcpClientVersion = "2.6.0"

//go:embed mcp-client.mjs
var mcpDriver []byte

var mcpInstall sync.Mutex

// MCPClient returns a program that starts a server under the SDK's client, in the
// era "legacy" or "modern" of the protocol. It reads an MCPCall from each line of
// its input, and writes an MCPReply. Only if it elicits does it offer to.
func (t *Tools) MCPClient(era string, elicits bool, server ...string) ([]string, error) {
	mcpInstall.Lock()
	defer mcpInstall.Unlock()
	dir := t.Path("mcp-client")
	driver := filepath.Join(dir, "client.mjs")
	offers, _ := json.Marshal(elicits)
	argv := append([]string{"node", driver, era, string(offers)}, server...)
	if _, err := os.Stat(driver); err == nil {
		return argv, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	prefix := filepath.Join(cache, "guard-test", "mcp-client-"+mcpClientVersion)
	if _, err = os.Stat(filepath.Join(prefix, "package-lock.json")); err != nil {
		err = run("npm", "install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", "@modelcontextprotocol/client@"+mcpClientVersion)
	}
	if err == nil { // the cache may be closed to the tests' user
		err = os.CopyFS(dir, os.DirFS(prefix))
	}
	if err == nil {
		err = os.WriteFile(driver, mcpDriver, 0o644)
	}
	if err != nil {
		return nil, err
	}
	return argv, run("chmod", "-R", "a+rX", dir)
}

// MCPCall is a call of a tool or, with no tool, a request for their list.
type MCPCall struct {
	Tool      string         `json:"tool,omitempty"`
	Arguments map[string]any `json:"arguments"`
	// Answer is what the user does if asked: decline, cancel, fail, or the choice to accept.
	Answer string `json:"answer,omitempty"`
	// CancelAt names a file. The call is cancelled once that exists.
	CancelAt string `json:"cancelAt,omitempty"`
}

// MCPReply is how a call went.
type MCPReply struct {
	Text    string
	IsError bool
	// Failure is set if there was no result, but an error of the protocol or the client.
	Failure string
	// Question and Choices are what the user was shown.
	Question string
	Choices  []string
	Version  string
}
