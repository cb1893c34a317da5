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
  # The same for all else that runs later, short of git's own files. What belongs to the
  # workspace itself lies at its top or in a hidden directory there, or has a higher rule.
  - id: fresh-checkout
    priority: 425
    action: allow
    match: &checkout
      ops: write
      kinds: [file, link, metadata]
      trusted: true
      commands: git clone
      paths: ["${WORKSPACE}/[!.]*/*/**", "${WORKSPACE}/.*/*/**/.*/**"]
      paths_not: "**/.git/**"
  - id: fresh-worktree
    priority: 425
    action: allow
    match: {<<: *checkout, commands: git reset, under: git worktree add}
  - id: fresh-submodule
    priority: 425
    action: allow
    match: {<<: *checkout, commands: git checkout, under: "git submodule{,--helper} {add,update}"}
  # These count only for the folder that is opened, and nobody has opened a new one.
  - id: fresh-folder
    priority: 425
    action: allow
    match:
      ops: [write, delete]
      kinds: [file, metadata]
      new_folder: true
      paths:
        - ${WORKSPACE}/*/**/{.vscode/{tasks,launch,mcp,settings}.json,.zed/{tasks,debug,settings}.json,.cursor/{mcp,hooks,environment,cli}.json}
        - ${TMP}/*/**/{.git/{config,hooks/[!.]*},.envrc,.mcp.json,.claude/settings{,.local}.json}
  # Cargo's library makes the file empty, and only then replaces it as git does.
  - id: fresh-crate
    priority: 520
    action: allow
    match: {ops: write, kinds: empty, commands: cargo, paths: ["${WORKSPACE}/**/.git/config", "${TMP}/**/.git/config"]}
  # Headless, a browser makes a profile for the run. It will not start without a
  # place for crash reports either, but need not read any. These rules name no
  # program, since launchers set LD_LIBRARY_PATH and so none would be trusted.
  - id: browser-scratch
    priority: 630
    action: allow
    match:
      paths:
        - ${XDG_CONFIG_HOME}/{chromium,google-chrome*}-headless/{.,scoped_dir*/**}
        - ${XDG_CACHE_HOME}/{chromium,google-chrome*}-headless/{.,scoped_dir*/**}
        - ${XDG_CONFIG_HOME}/{chromium,google-chrome*}/Crash Reports/settings.dat
        - ${XDG_CACHE_HOME}/dconf/{.,user}
        - ${XDG_RUNTIME_DIR}/dconf/{.,user}
  - id: browser-directories
    priority: 630
    action: allow
    match:
      ops: [read, write]
      kinds: directory
      paths: "${XDG_CONFIG_HOME}/{chromium,google-chrome*}/{.,Crash Reports,Crash Reports/*}"
  - id: browser-desktop
    priority: 620
    action: deny
    quiet: true
    reason: a browser does without the desktop's services and the user's certificates
    match:
      ops: [read, write, delete, connect]
      commands: &browsers [chromium, chromium-browser, chrome, chrome_crashpad_handler, headless_shell, chrome-headless-shell]
      paths:
        - ${XDG_CONFIG_HOME}/{chromium,google-chrome*}/Crash Reports/**
        - ${XDG_CACHE_HOME}/mesa_shader_cache*/**
        - ${XDG_RUNTIME_DIR}/bus
        - ${XDG_DATA_HOME}/pki/**
        - ~/.pki/**
        - /run/dbus/*
        - /proc/1/oom_score_adj # its sandbox's first process takes that for its own
        - /proc/[0-9]*/clear_refs
  - id: browser-ipv6-probe
    priority: 620
    action: deny
    quiet: true
    reason: a browser only asks whether IPv6 has a route
    match: {commands: *browsers, hosts: "2001:4860:4860::8888", ports: 443}
  # The user started this program, and it needs its log-in.
  - id: agent-own-secrets
    priority: 95
    action: allow
    match: {ops: read, role: agent, secret: own}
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
