# Needs go, a C compiler, npm, a JDK and mvn on PATH.
# All other tools are installed into .tools, at these versions.
BUF_VERSION := 1.76.0
PROTOC_GEN_GO := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
PROTOC_GEN_GO_GRPC := google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
STATICCHECK := honnef.co/go/tools/cmd/staticcheck@v0.8.2
APIDIFF := golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
JAPICMP := com.github.siom79.japicmp:japicmp:0.23.1:jar:jar-with-dependencies

TOOLS := $(CURDIR)/.tools
BUF := $(TOOLS)/node_modules/.bin/buf
GO_INSTALL := GOBIN="$(TOOLS)" go install

.DEFAULT_GOAL := help
.PHONY: help proto lint test buf apidiff japicmp go-plugins proto-go lint-proto lint-go test-go driver-go

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' Makefile

proto: proto-go ## Generate the Go, TypeScript and Java stubs
	$(MAKE) -C typescript proto
	$(MAKE) -C java proto

lint: lint-proto lint-go ## Check the proto and the three clients
	$(MAKE) -C typescript lint
	$(MAKE) -C java lint

test: test-go ## Run the clients' own tests; conformance runs under pytest
	$(MAKE) -C typescript test
	$(MAKE) -C java test

proto-go: buf go-plugins
	cd go && PATH="$(TOOLS):$$PATH" "$(BUF)" generate ../../proto

lint-proto: buf
	"$(BUF)" lint ../proto
	"$(BUF)" breaking ../proto --against ../proto/baseline.binpb

lint-go: .tools/.staticcheck
	@cd go && files=$$(gofmt -l .) && test -z "$$files" || { echo "run gofmt -w on: $$files"; exit 1; }
	cd go && go vet ./...
	cd go && "$(TOOLS)/staticcheck" ./...

# The race detector needs cgo, and so a C compiler.
test-go:
	cd go && CGO_ENABLED=1 go test -race ./...

driver-go:
	cd go && go build -o "$(TOOLS)/go-driver" ./internal/driver

buf: .tools/.buf
apidiff: .tools/.apidiff
japicmp: .tools/.japicmp
go-plugins: .tools/.go-plugins

.tools/.buf: Makefile
	npm install --silent --no-save --no-audit --no-fund --prefix .tools @bufbuild/buf@$(BUF_VERSION)
	@touch $@

.tools/.apidiff: Makefile
	$(GO_INSTALL) $(APIDIFF)
	@touch $@

.tools/.japicmp: Makefile
	mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
		-Dartifact=$(JAPICMP) -DoutputDirectory="$(TOOLS)" -Dmdep.overWriteReleases=true \
		-Dmdep.stripVersion=true -Dmdep.stripClassifier=true
	@touch $@

.tools/.go-plugins: Makefile
	$(GO_INSTALL) $(PROTOC_GEN_GO)
	$(GO_INSTALL) $(PROTOC_GEN_GO_GRPC)
	@touch $@

.tools/.staticcheck: Makefile
	$(GO_INSTALL) $(STATICCHECK)
	@touch $@
