# What default, ops and strict share. Under strict, each ask here is a deny.
rules:
  - id: harmless-devices
    priority: 810
    action: allow
    match:
      ops: [read, write]
      kinds: file
      paths: /dev/{null,zero,full,random,urandom,tty,ptmx,pts/ptmx}
  - id: own-process
    priority: 810
    action: allow
    match: {ops: [read, write], paths: "/proc/{self,thread-self}/**"}
  - id: devices
    priority: 800
    action: ask
    reason: a device reaches past every file rule
    match:
      kinds: [file, link, metadata]
      paths: [/dev/*/**, /proc/kcore]
      paths_not: /dev/shm/**

  # Each tool asks for its own secrets, which are denied to all else below.
  - id: secrets-ssh
    priority: 700
    action: ask
    covered: true
    reason: &own the tool wants its own credentials
    match:
      ops: &all [read, write, delete]
      trusted: true
      commands: [ssh, ssh-add, ssh-keygen]
      paths: &ssh ~/.ssh/**
      paths_not: &public ["~/.ssh/{*.pub,known_hosts*,config,config.d/**,allowed_signers}", "/{root,home/*}/.ssh/{*.pub,known_hosts*,config}"]
  - id: secrets-gpg
    priority: 700
    action: ask
    covered: true
    reason: *own
    match:
      ops: *all
      trusted: true
      commands: &gpg-tools [gpg, gpg2, gpgsm, gpg-agent, gpgconf, gpg-connect-agent, keyboxd, dirmngr]
      kinds: [file, link]
      paths: &gpg ["~/.gnupg/{private-keys-v1.d,openpgp-revocs.d}/*", ~/.gnupg/secring.gpg]
  - id: secrets-git
    priority: 700
    action: ask
    covered: true
    reason: *own
    match:
      ops: *all
      trusted: true
      commands: [git, git-remote-http, git-remote-https, gh, glab, go]
      paths: &git [~/.git-credentials, ~/.netrc, "${XDG_CONFIG_HOME}/{git/credentials,gh/hosts.yml,glab-cli/config.yml}"]
  - id: secrets-cloud
    priority: 700
    action: ask
    covered: true
    reason: *own
    match:
      ops: *all
      trusted: true
      commands: [aws, gcloud, gcloud.py, gsutil, az, kubectl, helm, oc, terraform, tofu, vault]
      paths: &cloud
        - ~/.aws/{credentials,sso/**,cli/cache/**,login/**}
        - ~/{.azure/**,.kube/config*,.terraform.d/credentials.tfrc.json,.terraformrc,.vault-token}
        - ${XDG_CONFIG_HOME}/gcloud/**
  - id: secrets-database
    priority: 700
    action: ask
    covered: true
    reason: *own
    match:
      ops: *all
      trusted: true
      commands: [psql, pg_dump, mysql, mysqldump, mariadb]
      paths: &database ~/{.pgpass,.my.cnf,.mylogin.cnf}
  - id: secrets-registry
    priority: 700
    action: ask
    covered: true
    reason: *own
    match:
      ops: *all
      trusted: true
      commands: [npm, npx, npm-cli.js, npx-cli.js, pnpm, yarn, bun, cargo, pip, pip3, uv, twine, gem, mvn, gradle, docker, podman]
      paths: &registry
        - ~/{.npmrc,.yarnrc.yml,.pypirc,.netrc,.gem/credentials,.m2/settings.xml,.gradle/gradle.properties,.docker/config.json}
        - ${CARGO_HOME}/credentials{,.toml}
        - ${XDG_CONFIG_HOME}/containers/auth.json
        - ${XDG_RUNTIME_DIR}/containers/auth.json
      holds: &token '(?i)auth|token|passw|secret|key|://[^/\s]+@'

  # The client's second log-in store. It refreshes a file there under a lock, which is a directory.
  - id: claude-profiles
    priority: 920
    action: allow
    match:
      ops: *all
      role: agent
      commands: &claude [claude, claude.exe, "${XDG_DATA_HOME}/claude/versions/*"]
      kinds: [file, directory, metadata]
      paths: &profiles "${XDG_CONFIG_HOME}/anthropic/credentials{,.lock}/**"
  - id: claude-profile-settings
    priority: 95
    action: allow
    match: {ops: read, role: agent, commands: *claude, paths: "${XDG_CONFIG_HOME}/anthropic/**"}
  - id: secrets-claude-profiles
    priority: 910
    action: deny
    reason: the agent's log-in is for its own process
    match: {paths: *profiles}

  - id: secrets-ps
    priority: 610
    action: deny
    quiet: true
    reason: a process's environment holds its secrets
    match:
      ops: read
      trusted: true
      commands: [ps, top, htop, pgrep, pkill]
      paths: &memory /proc/[0-9]*/{,task/*/}{environ,mem}
  - id: secrets
    priority: 600
    action: deny
    reason: private keys stay with their own tools
    match:
      paths:
        - [*ssh, *gpg, *git, *cloud, *database, *memory]
        # Named one by one, so that a key that is a link is followed.
        - ~/.ssh/id_{rsa,ecdsa,ed25519}
        - /{root,home/*}/.ssh/**
        - ~/{.password-store,.mozilla,.thunderbird,.pki/nssdb}/**
        - ~/snap/{firefox,chromium}/**
        - ${XDG_CONFIG_HOME}/{google-chrome*,chromium,BraveSoftware,microsoft-edge*,vivaldi,mozilla,op,sops/age,rclone,doctl}/**
        - ${XDG_DATA_HOME}/{keyrings,kwalletd}/**
        - /etc/{shadow,shadow-,gshadow,gshadow-,ssh/ssh_host_*_key,ssl/private/**}
        - /run/secrets/**
        - ~/.var/app/*/{.mozilla,.thunderbird,config/{google-chrome*,chromium,BraveSoftware,microsoft-edge*,vivaldi,mozilla}}/**
      paths_not: *public
  - id: secrets-token
    priority: 600
    action: deny
    reason: registry tokens stay with their own tools
    match: {paths: *registry, holds: *token}

  # What asks about writing a file asks about deleting it, since that may be half of
  # replacing it. These are removals for good, left to the rules about deleting.
  - id: remove-tree
    priority: 520
    action: allow
    match:
      ops: write
      kinds: deletion
      commands: [rm, find, "git {clean,worktree}"]
      args: '(^| )(-[a-z]*[rR][a-z]*|--recursive|-delete|clean|worktree)( |$)'
      paths: /**
      paths_not: ["${WORKSPACE}/{*,.*/*,.*/hooks/**}"]
  - id: remove-own-git-directory
    priority: 520
    action: allow
    match: {ops: write, kinds: deletion, commands: [rm, find, git], paths: &own-git ["${WORKSPACE}/.git/**", "${GIT_DIR}/**"]}
  - id: remove-scratch-git-directory
    priority: 520
    action: allow
    match: {ops: write, kinds: deletion, paths: ["${WORKSPACE}/*/**/.git/**", "${TMP}/**/.git/**"], paths_not: *own-git}

  - id: secrets-env
    priority: 510
    action: ask
    reason: an .env file holds the project's secrets
    match:
      ops: [read, write]
      kinds: file
      paths: ${WORKSPACE}/**/.env{,.*}
      paths_not: &samples "**/{.env.*{example,sample,template,dist,defaults,schema,.ts,.js}*,node_modules/**,site-packages/**}"
  - id: secrets-other-env
    priority: 500
    action: deny
    reason: an .env file holds another project's secrets
    match:
      ops: read
      kinds: file
      paths: "**/.env{,.*}"
      paths_not: [*samples, "${TMP}/**", "${TOOL_CACHES}/**", /usr/**]

  # The rest are known by what they are. The rules that allow a place come first, so that
  # the common open looks into nothing.
  - id: secrets-own
    priority: 92
    action: ask
    covered: true
    reason: *own
    match:
      ops: read
      secret: own
      paths_not: &ordinary
        - ["${WORKSPACE}/**", "${GIT_DIR}/**", "${TMP}/**", "${TOOL_CACHES}/**"]
        - /{usr,bin,sbin,lib,lib32,lib64,etc,opt,proc,sys,dev,snap,nix/store}/**
        # The rules above have judged these.
        - [*public, *registry, "~/.{aws/config,kube/*cache/**,docker/{buildx,contexts/meta}/**,docker/.token_seed*,gnupg/*,gnupg/public-keys.d/**}"]
        # A shell cannot do without these, nor guard in the tree without its settings.
        - ~/.{bashrc,bash_profile,bash_login,bash_logout,bash_aliases,profile,zshrc,zshenv,zprofile,zlogin}
        - ${XDG_CONFIG_HOME}/guard/{policy,config}.yaml
  # git does nothing without its settings, so it asks only where it may show what they hold.
  - id: git-settings
    priority: 93
    action: allow
    match: &git-settings
      ops: read
      secret: any
      trusted: true
      commands: [git, git-*, cargo]
      paths: &git-config [~/.gitconfig, "${XDG_CONFIG_HOME}/git/config"]
      paths_not: *ordinary
  - id: secrets-git-settings
    priority: 94
    action: ask
    reason: git may print a log-in that its settings hold
    match:
      <<: *git-settings
      commands: [git config, git var]
      args: '(?i)(^| )(-z?[le]z?|(--)?(li|ed)[a-z]*)( |$)|--(get-)?(reg|url)|--get-r|header|token|pass|secret'
  - id: secrets-git-file
    priority: 94
    action: ask
    reason: git may print a log-in that its settings hold
    match: {<<: *git-settings, args: '(^|[ /=])\.gitconfig|git/config|--no-index'}
  - id: secrets-git-url
    priority: 94
    action: ask
    covered: true
    reason: *own
    match: {<<: *git-settings, paths: [*git-config, "~/.gitconfig?*"], holds: 'https?://[^/\s]+@'}
  - id: secrets-git-search
    priority: 91
    action: deny
    quiet: true
    reason: a search tool looks in git's settings for files to ignore, and does without
    match: {ops: read, secret: any, commands: [rg, fd, fdfind], paths: *git-config, paths_not: *ordinary}
  - id: secrets-given
    priority: 91
    action: ask
    reason: the tool wants a key or log-in from an unusual place
    match:
      ops: read
      secret: any
      trusted: true
      commands: [ssh, ssh-add, ssh-keygen, aws, gcloud, gcloud.py, gsutil, az, kubectl, helm, oc, terraform, tofu, vault, psql, pg_dump, mysql, mariadb, docker]
      paths_not: [*ordinary, &histories "~/.{*_history,lesshst,viminfo,wget-hsts}"]
  - id: secrets-history
    priority: 91
    action: deny
    quiet: true
    reason: a history holds what was typed, and its program does without
    match:
      ops: read
      secret: any
      commands: [bash, zsh, less, vim, vim.*, psql, mysql, sqlite3, wget, redis-cli]
      paths: *histories
  - id: secrets-found
    priority: 90
    action: deny
    reason: its content, mode or name shows this to be a secret
    match: {ops: read, secret: any, paths_not: *ordinary}

  - id: gpg-state
    priority: 200
    action: allow
    match: {ops: [write, delete], trusted: true, commands: *gpg-tools, paths: [~/.gnupg/**, "${XDG_RUNTIME_DIR}/gnupg/**"]}
  - id: state-directories
    priority: 200
    action: allow
    match:
      ops: write
      kinds: directory
      paths: [~/.local, "${XDG_CACHE_HOME}", "${XDG_CONFIG_HOME}", "${XDG_DATA_HOME}", "${XDG_STATE_HOME}"]
  - id: temp
    priority: 100
    action: allow
    match: {paths: "${TMP}/**"}
  # Tools write these in passing, and do as well without.
  - id: litter
    priority: 10
    action: deny
    quiet: true
    reason: not worth a question
    match:
      ops: write
      paths: ["**/__pycache__/**", "~/.{*_history*,lesshs*,viminfo*,wget-hsts}"]

  - id: signal-outside
    action: ask
    covered: true
    reason: the process is not one that the agent started
    match: {ops: signal}
  - id: debug
    action: ask
    reason: a debugger can change what its target does
    match: {ops: debug}
