rules:
  - id: deny-rm-outside-workspace
    action: deny
    reason: rm is for the workspace only
    match:
      commands: [rm, rmdir]
      paths_not: ["${WORKSPACE}/**"]
