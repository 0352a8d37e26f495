version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnMethods]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
    depguard:
      rules:
        only-fs-knows-fuse:
          files: ["$all", "!**/fs/*.go"]
          deny:
            - pkg: github.com/hanwen/go-fuse
              desc: only fs talks to the kernel
        # Below: which of our packages each may import. Commands and tests may import any.
        leaves:
          files:
            - "**/internal/avrofile/*.go"
            - "**/internal/compact/*.go"
            - "**/internal/cores/*.go"
            - "**/internal/durable/*.go"
            - "**/internal/extent/*.go"
            - "**/internal/gcpace/*.go"
            - "**/internal/guard/*.go"
            - "**/internal/ingest/literal/*.go"
            - "**/internal/proc/*.go"
            - "**/internal/redact/*.go"
            - "**/internal/spare/*.go"
            - "**/internal/status/*.go"
            - "!$test"
          list-mode: lax
          deny: &ours [{ pkg: github.com/icefs/icefs, desc: see docs/architecture.md }]
        cache:
          files: ["**/cache/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/extent$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/spare$
        fs:
          files: ["**/fs/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/extent$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/prefill$
            - github.com/icefs/icefs/internal/proc$
            - github.com/icefs/icefs/internal/staging$
            - github.com/icefs/icefs/resolver$
        prefill:
          files: ["**/internal/prefill/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/extent$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/spare$
        iceberg:
          files: ["**/iceberg/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/avrofile$
        avroin:
          files: ["**/internal/avroin/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/avrofile$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/guard$
        awsconf:
          files: ["**/internal/awsconf/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/remote$
            - github.com/icefs/icefs/internal/storage$
        catalog:
          files: ["**/internal/catalog/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/remote$
            - github.com/icefs/icefs/internal/storage$
        connect:
          files: ["**/internal/catalog/connect/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/catalog/glue$
            - github.com/icefs/icefs/internal/catalog/rest$
            - github.com/icefs/icefs/internal/catalog/sqlcat$
            - github.com/icefs/icefs/internal/redact$
            - github.com/icefs/icefs/internal/storage/s3store$
        glue:
          files: ["**/internal/catalog/glue/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/awsconf$
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/redact$
            - github.com/icefs/icefs/internal/remote$
            - github.com/icefs/icefs/internal/storage$
        rest:
          files: ["**/internal/catalog/rest/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/awsconf$
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/redact$
            - github.com/icefs/icefs/internal/remote$
            - github.com/icefs/icefs/internal/storage$
            - github.com/icefs/icefs/internal/storage/s3store$
        sqlcat:
          files: ["**/internal/catalog/sqlcat/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/redact$
            - github.com/icefs/icefs/internal/remote$
            - github.com/icefs/icefs/internal/storage$
        changes:
          files: ["**/internal/changes/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/plan$
            - github.com/icefs/icefs/internal/predicate$
            - github.com/icefs/icefs/internal/scan$
            - github.com/icefs/icefs/internal/spill$
        columnar:
          files: ["**/internal/columnar/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
        create:
          files: ["**/internal/create/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/ingest$
            - github.com/icefs/icefs/internal/write$
        demo:
          files: ["**/internal/demo/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/create$
            - github.com/icefs/icefs/internal/write$
        index:
          files: ["**/internal/index/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/cache$
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/parquetin$
            - github.com/icefs/icefs/internal/parquetout$
            - github.com/icefs/icefs/internal/plan$
            - github.com/icefs/icefs/internal/predicate$
            - github.com/icefs/icefs/internal/scan$
            - github.com/icefs/icefs/internal/spill$
            - github.com/icefs/icefs/internal/storage$
        ingest:
          files: ["**/internal/ingest/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/ingest/literal$
            - github.com/icefs/icefs/internal/parquetin$
        maintain:
          files: ["**/internal/maintain/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/cache$
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/parquetin$
            - github.com/icefs/icefs/internal/plan$
            - github.com/icefs/icefs/internal/predicate$
            - github.com/icefs/icefs/internal/redact$
            - github.com/icefs/icefs/internal/scan$
            - github.com/icefs/icefs/internal/spill$
            - github.com/icefs/icefs/internal/storage$
            - github.com/icefs/icefs/internal/write$
        metatable:
          files: ["**/internal/metatable/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/plan$
            - github.com/icefs/icefs/internal/redact$
        page:
          files: ["**/internal/page/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/compact$
            - github.com/icefs/icefs/internal/spare$
        pagefilter:
          files: ["**/internal/pagefilter/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/page$
            - github.com/icefs/icefs/internal/spare$
        parquetin:
          files: ["**/internal/parquetin/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/compact$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/page$
        parquetout:
          files: ["**/internal/parquetout/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/guard$
        plan:
          files: ["**/internal/plan/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/cache$
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/predicate$
            - github.com/icefs/icefs/internal/scan$
            - github.com/icefs/icefs/internal/storage$
        predicate:
          files: ["**/internal/predicate/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
        remote:
          files: ["**/internal/remote/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/storage$
        scan:
          files: ["**/internal/scan/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/cache$
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/avroin$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/parquetin$
            - github.com/icefs/icefs/internal/predicate$
            - github.com/icefs/icefs/internal/storage$
        spill:
          files: ["**/internal/spill/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/columnar$
        staging:
          files: ["**/internal/staging/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/durable$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/ingest$
            - github.com/icefs/icefs/internal/proc$
            - github.com/icefs/icefs/internal/write$
        stitch:
          files: ["**/internal/stitch/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/cache$
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/compact$
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/extent$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/page$
            - github.com/icefs/icefs/internal/pagefilter$
            - github.com/icefs/icefs/internal/parquetin$
            - github.com/icefs/icefs/internal/parquetout$
            - github.com/icefs/icefs/internal/scan$
            - github.com/icefs/icefs/internal/spare$
        storage:
          files: ["**/internal/storage/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/durable$
        s3store:
          files: ["**/internal/storage/s3store/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/internal/awsconf$
            - github.com/icefs/icefs/internal/redact$
            - github.com/icefs/icefs/internal/remote$
            - github.com/icefs/icefs/internal/storage$
        text:
          files: ["**/internal/text/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/cache$
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/extent$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/scan$
        write:
          files: ["**/internal/write/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/cache$
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/cores$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/parquetout$
            - github.com/icefs/icefs/internal/plan$
            - github.com/icefs/icefs/internal/predicate$
            - github.com/icefs/icefs/internal/scan$
            - github.com/icefs/icefs/internal/spill$
            - github.com/icefs/icefs/internal/storage$
        resolver:
          files: ["**/resolver/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/icefs/icefs/cache$
            - github.com/icefs/icefs/iceberg$
            - github.com/icefs/icefs/internal/catalog$
            - github.com/icefs/icefs/internal/changes$
            - github.com/icefs/icefs/internal/columnar$
            - github.com/icefs/icefs/internal/extent$
            - github.com/icefs/icefs/internal/guard$
            - github.com/icefs/icefs/internal/index$
            - github.com/icefs/icefs/internal/metatable$
            - github.com/icefs/icefs/internal/plan$
            - github.com/icefs/icefs/internal/predicate$
            - github.com/icefs/icefs/internal/redact$
            - github.com/icefs/icefs/internal/scan$
            - github.com/icefs/icefs/internal/stitch$
            - github.com/icefs/icefs/internal/text$

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
