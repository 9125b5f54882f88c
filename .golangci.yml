version: "2"
run:
  build-tags: [guest, clang, bench, etcd, faults, s3, hadoop, browser, packaging, large, slow, reloop, prometheus, tables, languages, engines]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - intrange
    - lll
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
    lll: {line-length: 139, tab-width: 4}
    # Each top-level folder may import from this module only what its rule allows.
    # A name that ends in $ is one package, and any other is a prefix.
    depguard:
      rules:
        cmd:
          list-mode: lax
          files: ["${base-path}/cmd/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: imports point one way}]
          allow:
            - github.com/bobbin-run/bobbin$
            - github.com/bobbin-run/bobbin/cmd/
            - github.com/bobbin-run/bobbin/cluster$
            - github.com/bobbin-run/bobbin/cluster/
            - github.com/bobbin-run/bobbin/rm$
            - github.com/bobbin-run/bobbin/rm/
            - github.com/bobbin-run/bobbin/nodeagent$
            - github.com/bobbin-run/bobbin/nodeagent/
            - github.com/bobbin-run/bobbin/mapreduce$
            - github.com/bobbin-run/bobbin/mapreduce/
            - github.com/bobbin-run/bobbin/frameworks/
            - github.com/bobbin-run/bobbin/amsdk$
            - github.com/bobbin-run/bobbin/amsdk/
            - github.com/bobbin-run/bobbin/sandbox$
            - github.com/bobbin-run/bobbin/sandbox/
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/proto/
            - github.com/bobbin-run/bobbin/test/
        cluster:
          list-mode: lax
          files: ["${base-path}/cluster/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: imports point one way}]
          allow:
            - github.com/bobbin-run/bobbin/cluster$
            - github.com/bobbin-run/bobbin/cluster/
            - github.com/bobbin-run/bobbin/rm$
            - github.com/bobbin-run/bobbin/rm/
            - github.com/bobbin-run/bobbin/nodeagent$
            - github.com/bobbin-run/bobbin/nodeagent/
            - github.com/bobbin-run/bobbin/mapreduce$
            - github.com/bobbin-run/bobbin/mapreduce/
            - github.com/bobbin-run/bobbin/frameworks/
            - github.com/bobbin-run/bobbin/amsdk$
            - github.com/bobbin-run/bobbin/amsdk/
            - github.com/bobbin-run/bobbin/sandbox$
            - github.com/bobbin-run/bobbin/sandbox/
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/proto/
            - github.com/bobbin-run/bobbin/test/
        rm:
          list-mode: lax
          files: ["${base-path}/rm/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: "the ResourceManager knows no node, framework or sandbox"}]
          allow:
            - github.com/bobbin-run/bobbin/rm$
            - github.com/bobbin-run/bobbin/rm/
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/proto/
            - github.com/bobbin-run/bobbin/test/
        nodeagent:
          list-mode: lax
          files: ["${base-path}/nodeagent/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: frameworks are plugged into a node from above}]
          allow:
            - github.com/bobbin-run/bobbin/nodeagent$
            - github.com/bobbin-run/bobbin/nodeagent/
            - github.com/bobbin-run/bobbin/sandbox$
            - github.com/bobbin-run/bobbin/sandbox/
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/proto/
            - github.com/bobbin-run/bobbin/test/
        mapreduce:
          list-mode: lax
          files: ["${base-path}/mapreduce/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: a framework reaches the daemons through amsdk}]
          allow:
            - github.com/bobbin-run/bobbin/mapreduce$
            - github.com/bobbin-run/bobbin/mapreduce/
            - github.com/bobbin-run/bobbin/amsdk$
            - github.com/bobbin-run/bobbin/amsdk/
            - github.com/bobbin-run/bobbin/sandbox$
            - github.com/bobbin-run/bobbin/sandbox/
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/proto/
            - github.com/bobbin-run/bobbin/test/
        frameworks:
          list-mode: lax
          files: ["${base-path}/frameworks/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: a framework reaches the daemons through amsdk}]
          allow:
            - github.com/bobbin-run/bobbin/frameworks/
            - github.com/bobbin-run/bobbin/amsdk$
            - github.com/bobbin-run/bobbin/amsdk/
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/proto/
            - github.com/bobbin-run/bobbin/test/
        amsdk:
          list-mode: lax
          files: ["${base-path}/amsdk/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: imports point one way}]
          allow:
            - github.com/bobbin-run/bobbin/amsdk$
            - github.com/bobbin-run/bobbin/amsdk/
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/proto/
            - github.com/bobbin-run/bobbin/test/
        sandbox:
          list-mode: lax
          files: ["${base-path}/sandbox/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: the sandbox knows no cluster}]
          allow:
            - github.com/bobbin-run/bobbin/sandbox$
            - github.com/bobbin-run/bobbin/sandbox/
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/test/
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: internal holds only leaves}]
          allow:
            - github.com/bobbin-run/bobbin/internal/
            - github.com/bobbin-run/bobbin/proto/
            - github.com/bobbin-run/bobbin/test/
        proto:
          list-mode: lax
          files: ["${base-path}/proto/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: imports point one way}]
          allow:
            - github.com/bobbin-run/bobbin/proto/
        examples:
          list-mode: lax
          files: ["${base-path}/examples/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: an example uses only what users can}]
          allow:
            - github.com/bobbin-run/bobbin/amsdk$
            - github.com/bobbin-run/bobbin/amsdk/
        new-folders:
          list-mode: lax
          files:
            - "$all"
            - "!${base-path}/amsdk/**"
            - "!${base-path}/cluster/**"
            - "!${base-path}/cmd/**"
            - "!${base-path}/examples/**"
            - "!${base-path}/frameworks/**"
            - "!${base-path}/internal/**"
            - "!${base-path}/mapreduce/**"
            - "!${base-path}/nodeagent/**"
            - "!${base-path}/proto/**"
            - "!${base-path}/rm/**"
            - "!${base-path}/sandbox/**"
            - "!${base-path}/test/**"
            - "!${base-path}/tools/**"
          deny: [{pkg: github.com/bobbin-run/bobbin, desc: give this folder a place among the tiers in .golangci.yml}]
        # The rules below narrow those above.
        product:
          files: ["$all", "!$test", "!${base-path}/test/**", "!${base-path}/tools/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin/test/, desc: only tests use the test rigs}]
        masters:
          files: ["${base-path}/mapreduce/**", "${base-path}/frameworks/**", "!$test"]
          deny:
            - {pkg: github.com/bobbin-run/bobbin/internal/door, desc: a master reaches the cluster through amsdk alone}
            - {pkg: github.com/bobbin-run/bobbin/internal/auth, desc: a master reaches the cluster through amsdk alone}
            - {pkg: github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect, desc: a master reaches the cluster through amsdk alone}
        mapreduce-master:
          files: ["${base-path}/mapreduce/internal/master/**", "${base-path}/mapreduce/internal/data/**", "${base-path}/mapreduce/job/**", "!$test"]
          deny: [{pkg: github.com/bobbin-run/bobbin/mapreduce/internal/worker, desc: only a worker runs the job's code}]
        mapreduce-worker:
          files: ["${base-path}/mapreduce/internal/worker/**", "${base-path}/mapreduce/internal/data/**", "${base-path}/mapreduce/job/**", "!$test"]
          deny: [{pkg: github.com/bobbin-run/bobbin/mapreduce/internal/master, desc: the master is reached through the task service}]
        wasm:
          files: ["${base-path}/internal/wasm/**"]
          deny: [{pkg: github.com/bobbin-run/bobbin/proto, desc: the engine knows no cluster}]
        guests:
          files: ["${base-path}/amsdk/mr/**", "!${base-path}/amsdk/mr/parquet/**", "!${base-path}/amsdk/mr/format/codecs/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/bobbin-run/bobbin/amsdk/mr]
        engine:
          files: ["${base-path}/amsdk/mr/engine/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/bobbin-run/bobbin/amsdk/mr/abi$
            - github.com/bobbin-run/bobbin/amsdk/mr/decimal$
            - github.com/bobbin-run/bobbin/amsdk/mr/engine/
            - github.com/bobbin-run/bobbin/amsdk/mr/format$
          deny:
            - {pkg: os, desc: "the engine does no I/O, since a worker and mrtest each bring their own"}
            - {pkg: net, desc: "the engine does no I/O, since a worker and mrtest each bring their own"}
        job-tests:
          files: ["${base-path}/amsdk/mr/parquet/**", "${base-path}/amsdk/mr/format/codecs/**", "!$test"]
          list-mode: strict
          # "bobbin new" lists these modules for a job's tests.
          allow:
            - $gostd
            - github.com/bobbin-run/bobbin/amsdk/mr/
            - github.com/parquet-go/parquet-go/
            - github.com/parquet-go/bitpack
            - github.com/andybalholm/brotli
            - github.com/klauspost/compress
            - github.com/pierrec/lz4/v4
            - golang.org/x/text/encoding
        pure-core:
          files: ["${base-path}/rm/internal/core/**", "${base-path}/rm/internal/scheduler/**", "!$test"]
          deny:
            - {pkg: os, desc: the core does no I/O}
            - {pkg: net, desc: the core does no I/O}
            - {pkg: connectrpc.com, desc: the core knows no transport}
            - {pkg: github.com/bobbin-run/bobbin/internal/rpc, desc: the core knows no transport}
            - {pkg: sync, desc: one loop owns the core}
            - {pkg: math/rand, desc: the core is deterministic}
            - {pkg: crypto/rand, desc: the core is deterministic}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [staticcheck], text: 'SA1019: \w+\.PlainDictionary'} # Old Parquet files have that encoding.
      # A function literal in a table has the table's signature.
      - {linters: [unparam], path: _test\.go, text: '\$\d+ - result'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/bobbin-run/bobbin]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
