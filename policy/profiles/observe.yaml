# Records everything and stops nothing.
rules:
  # A replay knows the tree's own servers by this id.
  - id: own-server
    priority: 1
    action: allow
    match: {own: true}
  - id: observe
    action: allow
    match: {ops: [exec, read, write, delete, connect, listen, signal, debug]}
