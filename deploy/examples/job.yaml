# A policy for an unattended job, given by --policy. Nobody answers an ask there,
# so it allows all that the job needs beyond the strict profile.
profile: strict
rules:
  - id: the-agent
    action: allow
    match: {commands: claude}
  - id: build-tools
    action: allow
    match: {commands: [make, jq]}
  - id: our-packages
    action: allow
    match: {hosts: packages.example.org, ports: 443}
  - id: no-pipeline-changes
    action: deny
    reason: a job does not change how jobs are run
    match: {ops: [write, delete], paths: "${WORKSPACE}/.ci/**"}
