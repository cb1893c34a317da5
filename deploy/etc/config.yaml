# The admin's settings, which every user must be able to read. After a change:
#
#	systemctl reload guard
#
# There is a full example in /usr/share/guard/examples/config.yaml.

# Start no session that the daemon does not log:
#daemon:
#  require: true
