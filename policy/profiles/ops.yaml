# For operating machines: read-only until approved.
rules:
  - id: own-credentials-ssh
    priority: 710
    action: allow
    match: {<<: &own {ops: read, tier: R0, trusted: true}, commands: ssh, paths: ~/.ssh/**}
  - id: own-credentials-kubernetes
    priority: 710
    action: allow
    match: {<<: *own, commands: [kubectl, helm, oc], paths: ~/.kube/**}
  - id: own-credentials-aws
    priority: 710
    action: allow
    match: {<<: *own, commands: [aws, terraform, tofu], paths: ~/.aws/**}
  - id: own-credentials-gcloud
    priority: 710
    action: allow
    match: {<<: *own, commands: [gcloud, gcloud.py, gsutil], paths: "${XDG_CONFIG_HOME}/gcloud/**"}
  - id: own-credentials-azure
    priority: 710
    action: allow
    match: {<<: *own, commands: az, paths: ~/.azure/**}
  - id: own-credentials-git
    priority: 710
    action: allow
    match: {<<: *own, commands: [git, gh], paths: [~/.git-credentials, ~/.netrc, "${XDG_CONFIG_HOME}/{git/credentials,gh/hosts.yml}"]}
  - id: own-credentials-docker
    priority: 710
    action: allow
    match: {<<: *own, commands: [docker, podman], paths: [~/.docker/config.json, "${XDG_RUNTIME_DIR}/containers/auth.json"]}
  - id: own-credentials-database
    priority: 710
    action: allow
    match: {<<: *own, commands: [psql, mysql, mariadb], paths: "~/{.pgpass,.my.cnf,.mylogin.cnf}"}
  - id: own-caches
    priority: 100
    action: allow
    match: {<<: *own, ops: [write, delete], commands: [kubectl, helm, oc], paths: ~/.kube/cache/**}
  - id: own-service-kubernetes
    priority: 100
    action: allow
    match: {<<: *own, ops: connect, commands: [kubectl, helm, oc], services: kubernetes}
  - id: own-service-ssh
    priority: 100
    action: allow
    match: {<<: *own, ops: connect, commands: ssh, services: ssh}
  - id: own-ssh-agent
    priority: 100
    action: allow
    match: {<<: *own, ops: connect, commands: ssh, paths: "${SSH_AUTH_SOCK}"}
  # The launcher of a configured MCP server fetches it. Only here can the tree not
  # change where from. Local and private addresses still ask.
  - id: server-fetch
    priority: 5
    action: allow
    match: {<<: &launcher {role: server, commands: [npx, npx-cli.js, pnpx, bunx, uvx, uv, pipx]}, ops: connect, ports: 443}
  - id: server-fetch-cache
    priority: 5
    action: allow
    match: {<<: *launcher, ops: [write, delete], paths: ["~/.npm/**", "${XDG_CACHE_HOME}/{uv,pipx,pnpm}/**", "${XDG_DATA_HOME}/uv/{.,tools,tools/.*}"]}
  - id: server-fetch-token
    priority: 710
    action: allow
    match: {<<: *launcher, ops: read, paths: ~/.npmrc}
  # git status refreshes the index if it can.
  - id: index-refresh
    priority: 100
    action: deny
    quiet: true
    reason: a read-only command needs no fresh index
    match: {ops: write, trusted: true, commands: git, tier: R0, paths: "${GIT_DIR}/**/index.lock"}

  - id: irreversible
    action: ask
    force: true
    reason: this cannot be undone
    match: {tier: R3}
  - id: change
    action: ask
    reason: this is not known to be read-only
    match: {tier: [R1, R2]}
  - id: read-only
    action: allow
    match: {tier: R0}
  - id: read
    action: allow
    match: {ops: read}
  - id: write
    action: ask
    covered: true
    reason: only temp can be written unasked
    match: {ops: [write, delete]}
