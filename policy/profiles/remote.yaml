# What the file gate cannot see, for default and strict.
rules:
  - id: irreversible
    priority: 110
    action: ask
    force: true
    reason: this cannot be undone, and no snapshot reaches it
    match: {tier: R3, affects: [remote, device]}
  - id: prints-secret
    priority: 107
    action: ask
    reason: this would show a credential to the model
    match: {affects: secret}
  - id: remote-change
    priority: 105
    action: ask
    reason: this changes something on another machine
    match: {affects: remote}
