version: "2"
linters:
  enable: [errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, wastedassign]
  settings:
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
