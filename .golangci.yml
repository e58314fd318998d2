version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - lll
    - misspell
    - revive
    - unconvert
  settings:
    lll:
      line-length: 140
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - io.WriteString
  exclusions:
    rules:
      # A row of a test's table reads best on one line.
      - linters: [lll]
        path: _test\.go$
      # A deferred Close is for things that were only read; writers check theirs.
      - linters: [errcheck]
        source: "defer .*\\.Close\\(\\)$"
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/anchorlog/anchorlog]
