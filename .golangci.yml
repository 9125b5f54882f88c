version: "2"
run:
  build-tags: [guest, clang, bench, etcd, faults, s3, hadoop, browser, packaging, large]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnMethods]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
    depguard:
      rules:
        daemons-are-strangers:
          files: ["${base-path}/rm/**", "${base-path}/nodeagent/**"]
          deny:
            - {pkg: github.com/bobbin-run/bobbin/mapreduce/internal/master, desc: frameworks are plugged in from above}
            - {pkg: github.com/bobbin-run/bobbin/frameworks/appspec, desc: frameworks are plugged in from above}
            - {pkg: github.com/bobbin-run/bobbin/cmd/bobbin/internal/cli, desc: imports point one way}
        rm:
          files: ["${base-path}/rm/**"]
          deny:
            - {pkg: github.com/bobbin-run/bobbin/nodeagent, desc: the daemons meet only over RPC}
            - {pkg: github.com/bobbin-run/bobbin/sandbox, desc: no guest runs in the ResourceManager}
        below-the-rm:
          files: ["${base-path}/nodeagent/**", "${base-path}/amsdk/**", "${base-path}/mapreduce/internal/master/**", "${base-path}/frameworks/appspec/**"]
          deny:
            - {pkg: github.com/bobbin-run/bobbin/rm, desc: the ResourceManager is reached over RPC}
        sdk:
          files: ["${base-path}/amsdk/**"]
          deny:
            - {pkg: github.com/bobbin-run/bobbin/nodeagent, desc: imports point one way}
            - {pkg: github.com/bobbin-run/bobbin/mapreduce/internal/master, desc: imports point one way}
            - {pkg: github.com/bobbin-run/bobbin/cmd/bobbin/internal/cli, desc: imports point one way}
        built-in-masters:
          files: ["${base-path}/mapreduce/internal/master/**", "${base-path}/frameworks/appspec/**", "${base-path}/examples/**", "!$test"]
          deny:
            - {pkg: github.com/bobbin-run/bobbin/internal/door, desc: a master reaches the cluster through amsdk alone}
            - {pkg: github.com/bobbin-run/bobbin/internal/auth, desc: a master reaches the cluster through amsdk alone}
            - {pkg: github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect, desc: a master reaches the cluster through amsdk alone}
        sandbox:
          files: ["${base-path}/sandbox/**", "${base-path}/internal/wasm/**"]
          deny:
            - {pkg: github.com/bobbin-run/bobbin/proto, desc: the sandbox knows no cluster}
            - {pkg: github.com/bobbin-run/bobbin/rm, desc: the sandbox knows no cluster}
            - {pkg: github.com/bobbin-run/bobbin/nodeagent, desc: the sandbox knows no cluster}
            - {pkg: github.com/bobbin-run/bobbin/amsdk, desc: the sandbox knows no cluster}
        guests:
          files: ["${base-path}/amsdk/mr/**", "${base-path}/amsdk/mr/format/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/bobbin-run/bobbin/amsdk/mr, github.com/bobbin-run/bobbin/amsdk/mr/format]
        pure-core:
          files: ["${base-path}/rm/internal/core/**", "${base-path}/rm/internal/scheduler/**", "!$test"]
          deny:
            - {pkg: os, desc: the core does no I/O}
            - {pkg: net, desc: the core does no I/O}
            - {pkg: sync, desc: one loop owns the core}
            - {pkg: math/rand, desc: the core is deterministic}
            - {pkg: crypto/rand, desc: the core is deterministic}
  exclusions:
    presets: [std-error-handling]
    rules:
      # A function literal in a table has the table's signature.
      - {linters: [unparam], path: _test\.go, text: '\$\d+ - result'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/bobbin-run/bobbin]
