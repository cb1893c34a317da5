# An admin's settings for a host in a fleet: /etc/guard/config.yaml. Every user
# reads this file, so secrets go in files that only root and the group `guard` can.

daemon:
  require: true # no session starts without it
  admin_group: guard-admin
  self_approval: false # an admin's own session needs another admin
  quota: 5GB # of log, for each user
  metrics: 127.0.0.1:9464

log:
  keep: 365 days

labels:
  - workspaces: ["/srv/billing/**"]
    set: {data: sensitive}

alerts:
  - syslog: tls://logs.example.org
    on: [refusal, policy]

# No session starts until the first policy is fetched. The key is what
# `guard policy keygen` prints.
#central_policy:
#  url: https://policy.example.org/policy.yaml
#  public_keys: [PUBLIC-KEY]
