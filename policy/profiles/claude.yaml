# What Claude Code needs, under default, ops and strict.
rules:
  - id: claude-credentials
    priority: 920
    action: allow
    match:
      ops: [read, write, delete]
      role: agent
      commands: &claude [claude, claude.exe, "${XDG_DATA_HOME}/claude/versions/*"]
      kinds: [file, metadata]
      paths: &credentials "${CLAUDE_CONFIG_DIR}/.credentials.json*"
  - id: claude-plugin-data
    priority: 920
    action: allow
    match: {paths: "${CLAUDE_CONFIG_DIR}/plugins/store/*", kinds: [file, metadata]}
  - id: secrets-claude
    priority: 910
    action: deny
    reason: the agent's log-in is for its own process
    match: {paths: *credentials}
  - id: claude-own-state
    priority: 920
    action: allow
    match:
      ops: read
      role: agent
      commands: *claude
      paths: [&state [~/.claude.json*, "${CLAUDE_CONFIG_DIR}/{,backups/}.claude.json*"], &settings "${CLAUDE_CONFIG_DIR}/settings.json"]
  - id: secrets-claude-state
    priority: 910
    action: ask
    reason: this can hold the agent's API key and its servers' tokens
    match: {ops: read, kinds: file, paths: *state}
  - id: secrets-claude-settings
    priority: 910
    action: deny
    reason: these settings hold the agent's log-in
    match: {ops: read, paths: *settings, holds: '"(ANTHROPIC|CLAUDE|AWS)_\w*(_KEY|_TOKEN|_BEDROCK)"\s*:\s*"[^"]{8}'}

  - id: model-api
    priority: 920
    action: allow
    match: {role: agent, hosts: [api.anthropic.com, claude.ai, "{,platform.,sso.,code.}claude.com"], ports: 443}
  - id: model-gateway
    priority: 920
    action: allow
    match: {role: agent, services: "${ANTHROPIC_BASE_URL}"}
  # A region starts with two letters, which keeps out the buckets under s3-*.
  - id: model-aws
    priority: 920
    action: allow
    match:
      role: agent
      env: &aws [CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_MANTLE, CLAUDE_CODE_USE_ANTHROPIC_AWS]
      hosts:
        - "{bedrock,bedrock-runtime,sts,oidc,portal.sso}.[a-z][a-z]-*-[0-9].amazonaws.com"
        - "{bedrock-mantle,aws-external-anthropic}.[a-z][a-z]-*-[0-9].api.aws"
        - sts.amazonaws.com
      ports: 443
  # In a private cloud the usual name has a private address.
  - id: model-aws-endpoint
    priority: 920
    action: allow
    match:
      role: agent
      env: *aws
      services:
        - https://bedrock-runtime.${AWS_REGION}.amazonaws.com
        - ["${ANTHROPIC_BEDROCK_BASE_URL}", "${ANTHROPIC_BEDROCK_MANTLE_BASE_URL}", "${ANTHROPIC_AWS_BASE_URL}"]
  - id: model-vertex
    priority: 920
    action: allow
    match:
      role: agent
      env: CLAUDE_CODE_USE_VERTEX
      hosts: "{aiplatform,*-aiplatform,aiplatform.*.rep,oauth2,sts,iamcredentials}.googleapis.com"
      ports: 443
  - id: model-vertex-endpoint
    priority: 920
    action: allow
    match: {role: agent, env: CLAUDE_CODE_USE_VERTEX, services: "${ANTHROPIC_VERTEX_BASE_URL}"}
  - id: model-foundry
    priority: 920
    action: allow
    match:
      role: agent
      env: CLAUDE_CODE_USE_FOUNDRY
      services:
        - https://${ANTHROPIC_FOUNDRY_RESOURCE}.services.ai.azure.com
        - ${ANTHROPIC_FOUNDRY_BASE_URL}
        - https://login.microsoftonline.com
  - id: claude-own-telemetry
    priority: 920
    action: allow
    match:
      role: agent
      env: CLAUDE_CODE_ENABLE_TELEMETRY
      services: ["${OTEL_EXPORTER_OTLP_ENDPOINT}", "${OTEL_EXPORTER_OTLP_METRICS_ENDPOINT}", "${OTEL_EXPORTER_OTLP_LOGS_ENDPOINT}"]

  # It does these unasked, and carries on when they fail. Each of the hosts takes
  # anyone's data, or acts for the user outside guard.
  - id: claude-no-traffic
    priority: 900
    action: deny
    quiet: true
    reason: Claude Code works without its updates, plug-ins, connectors and telemetry
    match:
      role: agent
      commands: *claude
      hosts:
        - [downloads.claude.ai, storage.googleapis.com, formulae.brew.sh]
        - [github.com, api.github.com, raw.githubusercontent.com]
        - [mcp-proxy.anthropic.com, bridge.claudeusercontent.com]
        - [statsig.anthropic.com, "{,*.}sentry.io", "http-intake.logs.*.datadoghq.com", browser-intake-us5-datadoghq.com]
  - id: claude-no-peers
    priority: 900
    action: deny
    quiet: true
    reason: another session of Claude Code acts outside this one's policy
    match: {ops: connect, role: agent, commands: *claude, paths: ["${TMP}/cc-socks*/**", "${XDG_RUNTIME_DIR}/cc-socks*/**"]}
  - id: claude-no-desktop
    priority: 900
    action: deny
    quiet: true
    reason: gsettings reads a setting without the bus
    match: {ops: connect, role: command, under: *claude, commands: gsettings get}
  - id: claude-no-tmux
    priority: 900
    action: deny
    quiet: true
    reason: Claude Code works without asking tmux, which runs commands outside guard
    match: {ops: connect, role: command, under: *claude, commands: tmux}
  - id: claude-no-updates
    priority: 900
    action: deny
    quiet: true
    reason: update Claude Code and its plug-ins outside guard
    match:
      ops: [write, delete]
      role: agent
      commands: *claude
      trusted: true
      kinds: [file, link, metadata]
      paths:
        - ${CLAUDE_CONFIG_DIR}/{plugins,local}/*/**
        - ${XDG_DATA_HOME}/{claude,applications}/**
        - ~/.local/bin/claude*
  - id: claude-no-probes
    priority: 900
    action: deny
    quiet: true
    reason: nobody asked for this
    match:
      role: command
      under: *claude
      trusted: true
      commands: [ssh, "git {clone,fetch,pull,ls-remote}", "npm {view,install}", xdg-mime, update-desktop-database, dpkg -S, rpm -qf, pacman -Qo]
  - id: claude-probes
    priority: 890
    action: allow
    match: {role: command, under: *claude, commands: [gsettings get, rg, uname, which, ps]}
  - id: claude-probe-caches
    priority: 890
    action: allow
    match: {ops: [read, write], under: *claude, commands: gsettings, paths: ["${XDG_CACHE_HOME}/dconf/**", "${XDG_RUNTIME_DIR}/dconf/**"]}
  - id: claude-git
    priority: 890
    action: allow
    match:
      role: command
      under: *claude
      commands: git {status,log,diff,show,rev-parse,rev-list,ls-files,check-ignore,symbolic-ref,merge-base,for-each-ref,config,branch,remote,worktree list}
  # It records the user's shell, and its environment. The model's lines neither
  # start nor end so.
  - id: claude-shell
    priority: 890
    action: allow
    match:
      role: command
      under: *claude
      commands: [bash, zsh, sh]
      args: '^-c ((-l )?\s+(\\builtin echo .--- claude-code-snapshot|SNAPSHOT_FILE=)|(\{ .eval. .* && )?env$)'
  # It writes a wrapper for rm, and does without if that does not run.
  - id: claude-no-wrappers
    priority: 10
    action: deny
    quiet: true
    reason: the agent can write this program
    match: {commands: "${CLAUDE_CONFIG_DIR}/rm-guard/**"}
  # An admin's profile also judges the program after --.
  - id: claude-launch
    priority: 890
    action: allow
    match: {role: agent, commands: *claude}
  # Its grep, find and rg are its own binary under another name.
  - id: claude-tools
    priority: 890
    action: allow
    match: {under: *claude, commands: *claude}
  # What it then does is judged as ever.
  - id: claude-servers
    priority: 5
    action: allow
    match: {role: server, tier: [R0, R1, R2]}

  - id: runs-later-claude-settings
    priority: 420
    action: ask
    reason: &setting this setting can make Claude Code run a program later, outside guard
    match:
      ops: write
      paths:
        - "**/{.mcp.json,.claude/settings.json,.claude/settings.local.json}"
        - ${CLAUDE_CONFIG_DIR}/{settings.json,settings.local.json}
      paths_not: &vendored
        - ${WORKSPACE}/**/{node_modules,site-packages}/**
        - ${TMP}/**/{node_modules,site-packages}/**
        - ${TOOL_CACHES}/**
      settings:
        format: json
        except:
          - ^\w+=(false|[0-9.]+)$
          - ^permissions\.((allow|ask|deny|additionalDirectories)\.|disable\w+=|defaultMode=(default|manual|plan|acceptEdits|auto|dontAsk)$)
          - ^(model|fallbackModel|advisorModel|modelSettings|effortLevel|fastMode|alwaysThinkingEnabled|autoCompact(Enabled|Window)|autoMemoryEnabled)[.=]
          - ^(\$schema|theme|tui|viewMode|editorMode|language|outputStyle|verbose|voice|voiceEnabled|preferredNotifChannel|prefersReducedMotion|syntaxHighlightingDisabled|show[A-Z]\w+|spinner(Verbs|TipsEnabled))[.=]
          - ^(attribution|includeCoAuthoredBy|includeGitInstructions|respectGitignore|autoUpdatesChannel|disabledMcpjsonServers|skillOverrides|sandbox\.enabled)[.=]
          - ^((autoScroll|fileCheckpointing|promptSuggestion|awaySummary|terminalProgressBar|todoFeature)Enabled|skip(DangerousMode|Auto)PermissionPrompt)=true$
          - ^(worktree\.baseRef|timeFormat|idleCompaction|switchModelsOnFlag|useAutoModeDuringPlan|enableWorkflows|workflowKeywordTriggerEnabled|workflowSizeGuideline)=
          - ^enabledPlugins\.[^=]*=false$
  # Its state gains keys every week. Only its own process writes there unasked, and
  # its file tools are kept out, so the keys that run programs are listed instead.
  - id: runs-later-claude-state
    priority: 420
    action: ask
    reason: *setting
    match:
      ops: write
      paths: ["${CLAUDE_CONFIG_DIR}/{.claude.json,.config.json}", ~/.claude.json]
      settings:
        format: json
        adds: '^(projects\..*\.)?(hooks|env|(mcp|lsp)Servers|\w*[sS]tatusLine|fileSuggestion|\w+(Helpers?|Wrapper|AuthRefresh|CredentialExport)|enabledPlugins|extraKnownMarketplaces|enabledMcpjsonServers|enableAllProjectMcpServers|disableAllHooks)[.=]'
        except: '^\w+=false$'
  # No directory's name, such as node_modules, excuses a file in these.
  - id: runs-later-claude
    priority: 428
    action: ask
    reason: &later Claude Code will run this later, outside guard
    match:
      ops: write
      kinds: [file, link, metadata]
      paths:
        - ${WORKSPACE}/.claude/{hooks,agents,commands,skills,workflows,launch.json}/**
        - ${CLAUDE_CONFIG_DIR}/{hooks,plugins,local,agents,commands,skills,workflows,scripts,bin}/**
        - ${CLAUDE_CONFIG_DIR}/*.{sh,py,js,mjs,cjs,ts}
  - id: runs-later-claude-nested
    priority: 420
    action: ask
    reason: *later
    match:
      ops: write
      kinds: [file, link, metadata]
      paths: "**/.claude/{hooks,agents,commands,skills,workflows}/**"
      paths_not: [*vendored, "${WORKSPACE}/**/{vendor,_deps}/**", "${TMP}/[!.]*/**"]
  # It sources these before each command, also in its sessions outside guard.
  - id: claude-session-scripts
    priority: 427
    action: allow
    match: {ops: write, kinds: assigned, paths: &scripts "${CLAUDE_CONFIG_DIR}/{shell-snapshots,session-env}/**"}
  - id: runs-later-claude-session
    priority: 426
    action: deny
    reason: Claude Code runs these before each command, also outside guard
    match: {ops: write, kinds: [file, link, metadata], paths: *scripts}

  - id: claude-installation
    priority: 200
    action: allow
    match: {ops: read, under: *claude, paths: ["**/@anthropic-ai/claude-code*/**", "${XDG_DATA_HOME}/claude/**"]}
  # Its own program, as the agent or a helper of it. Beneath a shell that is its find.
  - id: claude-state
    priority: 200
    action: allow
    match:
      ops: [write, delete]
      role: &itself [agent, command]
      commands: *claude
      paths: &directory ["${CLAUDE_CONFIG_DIR}/**", ~/.claude.json*/**]
  # It replaces a file by a rename, so what it deletes is meant to go.
  - id: claude-tidies
    priority: 430
    action: allow
    match: {ops: write, kinds: deletion, role: *itself, commands: *claude, paths: [*directory, "${WORKSPACE}/**/.claude/**"]}
  - id: claude-housekeeping
    priority: 200
    action: allow
    match:
      ops: [read, write, delete]
      role: *itself
      commands: *claude
      paths: [~/.claude.lock, "${XDG_CACHE_HOME}/{claude,claude-cli-nodejs}/**", "${XDG_STATE_HOME}/claude/**"]
  - id: claude-read-state
    priority: 200
    action: allow
    match: {ops: read, paths: *directory}
  # Unlike with its other files, the approval of a command does not cover these.
  - id: runs-later-claude-instructions
    priority: 60
    action: ask
    reason: Claude Code will follow this later, outside guard
    match:
      ops: write
      kinds: [file, link]
      paths: ${CLAUDE_CONFIG_DIR}/{CLAUDE.md,{rules,output-styles,rm-guard,jobs,daemon}/**,daemon.json,remote-settings.json}
  # It comes after the rules for a workspace or temp, either of which may lie there.
  - id: claude-files
    priority: 50
    action: ask
    covered: true
    reason: these are Claude Code's instructions, settings, memory and transcripts
    match: {ops: [write, delete], paths: *directory}
  # It keeps "don't ask again" in the project, and has git ignore that file.
  - id: claude-project-state
    priority: 200
    action: allow
    match:
      ops: [write, delete]
      role: agent
      commands: *claude
      kinds: [file, directory, metadata]
      paths: ${WORKSPACE}/**/.claude{,/settings.local.json*}
  - id: claude-git-ignore
    priority: 415
    action: allow
    match:
      ops: write
      role: agent
      commands: *claude
      kinds: [file, directory]
      paths: ["${XDG_CONFIG_HOME}/git{,/ignore}", "~/.gitignore{,_global}"]
  - id: claude-directories
    priority: 200
    action: allow
    match: {ops: write, kinds: directory, paths: ["${CLAUDE_CONFIG_DIR}", "${XDG_DATA_HOME}/{applications,claude/**}"]}
