# For coding. Programs run freely, since what they do to files is gated.
rules:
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
    action: allow
    match: {ops: exec}
  - id: read
    action: allow
    match: {ops: read}
  - id: outside-workspace
    action: ask
    reason: this is outside the workspace, temp and tool caches
    match: {ops: [write, delete]}
