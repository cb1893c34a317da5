# An admin's policy for a shared build host: /etc/guard/policy.yaml, or the
# central policy. It is a ceiling, so it only denies and asks.
version: "build-host.1"
# Users may be stricter than this, but cannot choose `observe`.
profile: default
rules:
  - id: no-customer-data
    action: deny
    reason: customer data is closed to agents
    match: {paths: /srv/customers/**}
  - id: no-cloud-metadata
    action: deny
    reason: the host's cloud credentials are closed to agents
    match: {hosts: [169.254.0.0/16, "fd00:ec2::254"]}
  - id: releases-need-an-admin
    action: ask
    approver: admin
    reason: a release goes out only with an admin's yes
    match: {commands: [npm publish, cargo publish, docker push]}
  - id: sensitive-stays-here
    action: deny
    reason: nothing is pushed from a sensitive repository
    match: {commands: git push, labels: {data: sensitive}}
