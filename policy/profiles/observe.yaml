# Records everything and stops nothing.
rules:
  - id: observe
    action: allow
    match: {ops: [exec, read, write, delete, signal, debug]}
