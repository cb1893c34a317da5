# The network, for default, ops and strict. The model's API is in claude.yaml.
rules:
  - id: own-server
    priority: 950
    action: allow
    match: {own: true}
  - id: users-and-syslog
    priority: 100
    action: allow
    match:
      ops: connect
      paths:
        - /run/{systemd/userdb/*,nslcd/socket,samba/winbindd/pipe,winbindd/pipe}
        - /var/lib/sss/pipes/nss
        - /dev/log
        - /run/systemd/journal/{dev-log,socket}

  - id: socket-containers
    priority: 30
    action: ask
    runs_programs: true
    reason: &containers a container engine runs programs outside guard, often as root
    match:
      ops: connect
      paths: ["**/{docker,podman,containerd,crio,buildkitd}.sock", "/{run/libvirt,var/lib/incus,var/lib/lxd,var/snap/lxd}/**"]
  - id: port-containers
    priority: 30
    action: ask
    runs_programs: true
    reason: *containers
    match: {ports: 2375-2376}
  - id: socket-bus
    priority: 30
    action: ask
    runs_programs: true
    reason: the message bus and systemd start programs outside guard
    match:
      ops: connect
      paths:
        - ${XDG_RUNTIME_DIR}/{bus,systemd/private}
        - /run/{dbus/*,systemd/private,user/*/bus,user/*/systemd/private}
        - /tmp/dbus-*
        - "@/tmp/dbus-*"
  - id: socket-terminal
    priority: 30
    action: ask
    runs_programs: true
    reason: tmux, screen and editors run commands outside guard
    match:
      ops: connect
      paths: ["**/tmux-[0-9]*/*", /run/screen/**, "${XDG_RUNTIME_DIR}/{zellij/**,emacs/*,nvim.*,vscode-*}", /tmp/vscode-*]
  - id: socket-display
    priority: 30
    action: ask
    runs_programs: true
    reason: &display a client of the display can read the screen and type into other windows
    match:
      ops: connect
      paths: [/tmp/.X11-unix/*, "@/tmp/.X11-unix/*", "${XDG_RUNTIME_DIR}/{wayland-*,sway-ipc.*,i3/*,hypr/**}"]
  - id: port-display
    priority: 30
    action: ask
    runs_programs: true
    reason: *display
    match: {hosts: localhost, ports: 6000-6063}
  - id: socket-ssh-agent
    priority: 30
    action: ask
    runs_programs: true
    reason: ssh's agent and its open connections log in as you, also to this machine
    match:
      ops: connect
      paths: ["${SSH_AUTH_SOCK}", /tmp/ssh-*/agent.*, ~/.ssh/**, "**/{S.gpg-agent.ssh,keyring/ssh,gcr/ssh}"]

  - id: local-socket
    priority: 20
    action: ask
    reason: &local the agent did not start this service
    match: {ops: connect, paths: "**"}
  - id: local-service
    priority: 20
    action: ask
    reason: *local
    match: {hosts: [localhost, 127.0.0.0/8]}
  - id: private-network
    priority: 10
    action: ask
    reason: the address is private, and allowing a public name does not open it
    match: {hosts: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16, "fc00::/7", "fe80::/10"]}
  - id: network
    action: ask
    reason: no rule allows this host
    match: {ops: connect}
  - id: listen
    action: ask
    reason: other machines could reach this server; listen on 127.0.0.1 instead
    match: {ops: listen}
