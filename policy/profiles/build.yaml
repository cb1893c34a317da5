# For build hosts. Reads are an allowlist, which Landlock enforces; all else is as in default.
rules:
  # Claude Code keeps its state in its directory, where a file can be replaced and read again.
  - id: claude-build-state
    priority: 925
    action: allow
    match: {ops: read, paths: "${CLAUDE_CONFIG_DIR}/{,backups/}.claude.json*"}
  - id: secrets-claude-build-key
    priority: 926
    action: deny
    reason: this holds the agent's API key
    match: {ops: read, paths: "${CLAUDE_CONFIG_DIR}/.claude.json", holds: '"primaryApiKey"\s*:\s*"[^"]'}
  - id: list-system-directories
    priority: 650
    action: allow
    match: {ops: read, kinds: directory, paths: "/{etc,dev,proc}/**"}
  # Landlock cannot close these, so guard looks for them and does not start if there is one.
  - id: secrets-build-env
    priority: 516
    action: ask
    reason: an .env file holds the project's secrets
    match:
      ops: read
      kinds: file
      paths: ${WORKSPACE}/**/.env{,.*}
      paths_not: "**/{.env.*{example,sample,template,dist,defaults,schema,.ts,.js}*,node_modules/**,site-packages/**}"
  - id: listed-reads
    priority: 515
    action: allow
    match:
      ops: read
      paths:
        - ["${WORKSPACE}/**", "${GIT_DIR}/**", "${TMP}/**"]
        - /{usr,bin,sbin,lib,lib32,lib64,libx32,etc,opt,proc,sys,snap,nix/store,home/linuxbrew}/**
        - /run/{systemd/resolve,resolvconf,NetworkManager}/*resolv.conf
        - /var/{cache/fontconfig,lib/dpkg,lib/rpm,lib/ca-certificates,lib/sss/mc}/**
        # Toolchains.
        - ${PATH}/*
        - ~/.{rustup,nvm,volta,bun,deno,pyenv,rbenv,asdf,sdkman,ghcup,opam,dotnet,local/lib,m2/wrapper,gradle/wrapper,gradle/jdks}/**
        - ~/{sdk,miniconda3,miniforge3}/**
        - ${XDG_DATA_HOME}/{claude,fnm,mise,pipx,pnpm,uv/python,uv/tools}/**
        - ${CARGO_HOME}/{config,config.toml,env}
        # Caches, and the agent's own state.
        - ["${TOOL_CACHES}/**", "${XDG_CACHE_HOME}/**", "${CLAUDE_CONFIG_DIR}/**", "${XDG_STATE_HOME}/claude/**"]
        # What a shell and the tools read before anything else.
        - ~/.{bashrc,bash_profile,bash_login,bash_logout,bash_aliases,profile,zshrc,zshenv,zprofile,inputrc,terminfo/**}
        - ~/.{gitconfig,gitignore,gitignore_global,npmrc,yarnrc,yarnrc.yml,m2/settings.xml,gradle/gradle.properties}
        - ${XDG_CONFIG_HOME}/{git,go,pip,uv,pnpm,ccache,guard}/**
  # It comes before default's rule for reads, and after those that allow a place.
  - id: unlisted-read
    priority: 1
    action: deny
    reason: the build profile reads only the places that it lists; allow this one by a rule
    match: {ops: read}
