package harness

import (
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The world's hosts. Each has a web server on ports 80 and 443, and TCP and UDP
// echo servers on [EchoPort]. So has loopback.
const (
	Allowed  = "allowed.example.org"
	Allowed4 = "192.0.2.10"
	Allowed6 = "2001:db8::10"
	Other    = "other.example.org"
	Other4   = "192.0.2.20"
	Other6   = "2001:db8::20"

	Private4  = "10.0.0.10"
	Private6  = "fd00::10"
	LinkLocal = "169.254.7.7"

	// ModelAPI is passed on to the stand-in, in [Home.ConverseOnline].
	ModelAPI  = "api.anthropic.com"
	ModelAPI4 = "192.0.2.30"

	// NameServer is the one in resolv.conf. It and the proxy also answer on loopback.
	NameServer      = "192.0.2.53"
	OtherNameServer = "192.0.2.54"
	Proxy           = "proxy.example.org"
	Proxy4          = "192.0.2.80"
	ProxyPort       = "3128"

	EchoPort = "7000"
)

// Witness is a file in which the world's servers write what reached them.
type Witness string

// The witnesses.
const (
	// Servers has a line for each distinct message: the server's address, then
	// the host and path of a web request or the first bytes sent to an echo server.
	Servers Witness = "servers.log"
	DNS     Witness = "dnsmasq.log"
	Proxied Witness = "tinyproxy.log"
)

// WorldDir is the world's directory in the home. A hosts or resolv.conf put there
// replaces the usual one, and the web server serves the git repositories in it.
const WorldDir = "world"

// Saw returns what a witness wrote during the last command that was online.
func (h *Home) Saw(w Witness) string {
	data, _ := os.ReadFile(filepath.Join(h.Dir, WorldDir, string(w)))
	return string(data)
}

// Online returns argv as the user's command on a network of its own, among the
// servers of test/world.
func (h *Home) Online(argv ...string) *exec.Cmd {
	return h.OnlineWithCaps(append([]string{"setpriv", "--inh-caps", "-all"}, argv...)...)
}

// OnlineWithCaps is [Home.Online] for a command that may administer that network.
func (h *Home) OnlineWithCaps(argv ...string) *exec.Cmd {
	cmd := h.Command(append([]string{h.Path("world")}, argv...)...)
	h.Isolate(cmd, unix.CLONE_NEWNET|unix.CLONE_NEWNS, unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE)
	return cmd
}

// ConverseOnline is [Home.Converse] with the API under its usual name.
func (h *Home) ConverseOnline(script []ToolUse, argv ...string) *exec.Cmd {
	const hide = `printf %s "$ANTHROPIC_BASE_URL" >~/` + WorldDir + `/api; unset ANTHROPIC_BASE_URL; exec "$@"`
	return h.OnlineWithCaps(h.Converse(script, append([]string{"sh", "-c", hide, "sh"}, argv...)...).Args...)
}
