version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=github.com/bobbin-run/bobbin
  - local: [go, tool, protoc-gen-connect-go]
    out: .
    opt: [module=github.com/bobbin-run/bobbin, simple]
