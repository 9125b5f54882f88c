# Generates the Python client's stubs. Run it in the root of the checkout: buf generate --template amsdk/python/buf.gen.yaml
version: v2
inputs:
  - directory: .
    types:
      - bobbin.v1.AuthorityService.GetAuthority
      - bobbin.v1.ClientService
      - bobbin.v1.ContainerService
      - bobbin.v1.MasterService
plugins:
  - local: protoc-gen-py
    out: amsdk/python/bobbin/proto
  - local: protoc-gen-connectrpc
    out: amsdk/python/bobbin/proto
    opt: io=sync
