# The settings of guard-job@.service. Where /etc/guard/config.yaml sets the same key, that holds.

# A job starts from a checkout that can be made again.
snapshots:
  enabled: false
