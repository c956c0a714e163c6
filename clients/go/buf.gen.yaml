version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=blockhost
  - local: protoc-gen-go-grpc
    out: .
    opt: module=blockhost
