version: "2"
run:
  build-tags: [servers]
linters:
  enable: [depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, wastedassign]
  settings:
    depguard:
      # Imports point one way: cmd, then supervisor, then four packages that do not import each other.
      rules:
        audit:
          files: ["${base-path}/audit/**"]
          deny: [{pkg: guard/supervisor}, {pkg: guard/policy}, {pkg: guard/seccomp}, {pkg: guard/tracer}]
        policy:
          files: ["${base-path}/policy/**"]
          deny: [{pkg: guard/supervisor}, {pkg: guard/audit}, {pkg: guard/seccomp}, {pkg: guard/tracer}]
        transports:
          files: ["${base-path}/seccomp/**", "${base-path}/tracer/**"]
          deny: [{pkg: guard/}]
        gate:
          files: ["${base-path}/supervisor/*/**"]
          deny: [{pkg: guard/tracer, desc: only the session knows the backends}]
        cmd:
          files: ["${base-path}/cmd/**"]
          deny: [{pkg: guard/seccomp}, {pkg: guard/tracer}]
        product:
          files: ["!$test", "!${base-path}/test/**"]
          deny: [{pkg: guard/test}]
    errcheck:
      # Nothing can be done about these.
      exclude-functions: [golang.org/x/sys/unix.Close, (*os.File).Close]
    errorlint:
      # System calls return bare errnos, and a wrapped one means guard's own trouble.
      comparison: false
    misspell:
      locale: ""
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
