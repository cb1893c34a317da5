# For coding. Programs run freely, since what they do to files is gated.
rules:
  # A clone fills a new directory, where nothing runs until the user goes there.
  - id: fresh-clone
    priority: 520
    action: allow
    match:
      ops: write
      kinds: file
      trusted: true
      commands: git clone
      paths:
        - ${WORKSPACE}/*/**/{.env,.env.*,.envrc,.mcp.json,.claude/**}
        - ${TMP}/*/**/{.envrc,.mcp.json,.claude/**}
  # Cargo's library creates the file in place, where git renames it.
  - id: fresh-crate
    priority: 520
    action: allow
    match: {ops: write, kinds: file, trusted: true, commands: cargo new, paths: ["${WORKSPACE}/*/**/.git/config", "${TMP}/*/**/.git/config"]}
  - id: tool-caches
    priority: 100
    action: allow
    match:
      paths:
        - ${TOOL_CACHES}/**
        - ${CARGO_HOME}/.{package,global}-cache*
        - ${XDG_CONFIG_HOME}/go/telemetry/**
      paths_not: ["${PATH}/*", "${TOOL_CACHES}/golang.org/toolchain@*/**"]
  - id: tool-directories
    priority: 100
    action: allow
    match:
      ops: write
      kinds: directory
      paths: ["${CARGO_HOME}", "${GOPATH}/{.,pkg}", "${XDG_CONFIG_HOME}/go", "${XDG_DATA_HOME}/pnpm", "~/{.m2,.gradle,.bun,.bun/install}"]

  - id: exec
    priority: 20
    action: allow
    match: {ops: exec}
  - id: serve
    priority: 20
    action: allow
    match: {ops: listen}
  - id: read
    action: allow
    match: {ops: read}
  - id: outside-workspace
    action: ask
    covered: true
    reason: this is outside the workspace, temp and tool caches
    match: {ops: [write, delete]}
