# For operating machines: read-only until approved.
rules:
  - id: own-credentials
    priority: 710
    action: allow
    match:
      ops: read
      tier: R0
      trusted: true
      commands: ssh
      paths: ~/.ssh/**
  - id: own-credentials-cloud
    priority: 710
    action: allow
    match:
      ops: read
      tier: R0
      trusted: true
      commands: [kubectl, helm, oc]
      paths: ~/.kube/**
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
    reason: only temp can be written unasked
    match: {ops: [write, delete]}
