# The admin's policy: a ceiling that no user's file or flag loosens. Running
# sessions take up a change at once. Check it with `guard policy lint FILE`.
# There are examples in /usr/share/guard/examples.
rules: []
