# A user's policy: ~/.config/guard/policy.yaml. It answers ahead of time what the
# default profile would ask, and closes what it does not know to be private.
rules:
  - id: our-servers
    action: allow
    match: {hosts: [git.example.org, packages.example.org], ports: 443}
  - id: my-documents
    action: deny
    reason: these are not part of any project
    match: {paths: ["~/Documents/**", "~/Mail/**"]}
