PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Stubs from this generator load on protobuf 5.29, 6 and 7; those from newer ones do not.
# It holds protobuf below 6, so it has an environment of its own.
GENERATOR := grpcio-tools==1.71.2 mypy-protobuf==3.6.0
PROTOC := .tools/protoc
# They judge /openapi.json, and have dependencies of their own.
OPENAPI_TOOLS := openapi-python-client==0.29.1 openapi-spec-validator==0.9.0 schemathesis==4.32.5
UV := .tools/uv/bin/uv
# The versions that go into $(VENV).
VERSIONS := requirements.lock
TEST_EXTRA := test
NEWEST_PYTHON := 3.14
# The tests that run again on the newest Python and on the oldest dependencies.
PORTABILITY_TESTS := tests/e2e tests/process tests/sdk
NEWEST := PYTHON=.tools/python$(NEWEST_PYTHON)/bin/python VENV=.tools/venv-$(NEWEST_PYTHON)
OLDEST := VERSIONS=.tools/oldest.txt TEST_EXTRA=test-base VENV=.tools/venv-oldest
# The programs that `make test-toolchains` starts.
TEST_PROGRAMS := $(UV) .tools/python$(NEWEST_PYTHON)/bin/python .tools/openapi/.ready \
	.tools/grpcurl/bin/grpcurl .tools/postgresql/bin/postgres .tools/seaweedfs/bin/weed \
	.tools/vault/bin/vault .tools/node22/bin/node tests/mcp/node/node_modules/.installed
# The tests start hundreds of processes. Many images set this variable, and each of those
# processes would then compile blockhost again.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
.PHONY: help setup run test test-all test-slow test-toolchains test-newest test-oldest
.PHONY: test-tools lint lint-all format page proto proto-python lock record-release soak bench image-test
.PHONY: chaos bench-store

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

setup: $(VENV)/.base ## Install blockhost in .venv

run: $(VENV)/.base ## Serve the starter blocks; ARGS="..." adds paths and flags
	@$(BIN)/blockhost serve $(ARGS)

# `worksteal` keeps the tests of a file together, so a host that they share is mostly started once.
test: $(VENV)/.$(TEST_EXTRA) ## Run the quick tests, which need only Python
	$(BIN)/pytest -q -n 3 --dist worksteal $(ARGS)

test-newest: .tools/python$(NEWEST_PYTHON)/bin/python ## Run the end-to-end and SDK tests on the newest Python; needs micromamba
	$(MAKE) test $(NEWEST) ARGS='$(PORTABILITY_TESTS) $(ARGS)'

test-oldest: .tools/oldest.txt ## Run them on the oldest dependencies that pyproject.toml allows
	$(MAKE) test $(OLDEST) ARGS='$(PORTABILITY_TESTS) $(ARGS)'

test-all: test test-slow test-toolchains test-newest test-oldest ## Run every test

test-slow: $(VENV)/.test ## Run the tests that need only Python, but much time or memory
	$(BIN)/pytest -q -n 3 --dist worksteal -m slow $(ARGS)

test-toolchains: $(VENV)/.test-browser $(TEST_PROGRAMS) ## Run the tests that need Go, Node, Java, Chromium or a server
	$(MAKE) -C clients test
	$(MAKE) -C deploy tools
	$(BIN)/pytest -q -n 3 -m toolchains $(ARGS)

test-tools: $(TEST_PROGRAMS) .tools/oldest.txt ## Install what `make test-all` needs in .tools, ahead of time
	$(MAKE) $(NEWEST) .tools/venv-$(NEWEST_PYTHON)/.test
	$(MAKE) $(OLDEST) .tools/venv-oldest/.test-base

soak: $(VENV)/.test ## 100,000 calls of careless blocks, with timeouts, cancels and worker kills
	$(BIN)/python -m tests.soak.soak $(ARGS)

chaos: $(VENV)/.test .tools/postgresql/bin/postgres ## 10,000 keys on three replicas, while callers, workers, hosts and PostgreSQL are killed
	$(BIN)/python -m tests.chaos.chaos $(ARGS)

bench-store: $(VENV)/.test .tools/postgresql/bin/postgres ## Measure the run store with a million runs, and its size as runs expire
	$(BIN)/python -m tests.keyed.measure_store $(ARGS)

bench: $(VENV)/.base ## Measure against FastAPI, MCP and bare gRPC; needs Go
	$(MAKE) -C benchmarks bench ARGS="$(ARGS)"

image-test: $(VENV)/.test ## Build the image and run a block in it
	$(MAKE) -C deploy image-test

lint: $(VENV)/.lint ## Check the Python code's style, types and import directions
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

lint-all: lint ## Also check the proto, Go, TypeScript and Java
	$(MAKE) -C clients lint
	$(MAKE) -C ui lint
	$(MAKE) -C deploy lint
	$(MAKE) -C benchmarks lint

format: $(VENV)/.lint ## Format the Python code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

page: ## Build the browser page from ui/; needs Node
	$(MAKE) -C ui build

proto: proto-python ## Generate the stubs of every language from the proto
	$(MAKE) -C clients proto

proto-python: $(PROTOC)/.ready ## Generate the Python stubs alone
	PATH="$(abspath $(PROTOC))/bin:$$PATH" python -m grpc_tools.protoc -I proto \
		--python_out=. --grpc_python_out=. --mypy_out=quiet:. --mypy_grpc_out=quiet:. \
		proto/blockhost/v1/blockhost.proto

lock: $(UV) ## Resolve requirements.lock again from pyproject.toml
	$(UV) pip compile --quiet --universal --python-version 3.11 --all-extras \
		--custom-compile-command "make lock" -o requirements.lock pyproject.toml

record-release: $(VENV)/.test ## Record what later versions must keep: NAME=0.2.0 [COMMIT=REV]
	$(BIN)/python -m tests.release.record "$(NAME)" $(COMMIT)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"blockhost needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml $(VERSIONS) | $(BIN)/python
	$(PIP) -c $(VERSIONS) -e .
	@touch $@

# The tests import a small part of their tools, so compiling all of them would waste half a minute.
$(VENV)/.test $(VENV)/.test-base $(VENV)/.test-browser $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(PIP) --no-compile -c $(VERSIONS) -e '.[$*]'
	@touch $@ $(VENV)/.test

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check uv

# The test tools are left out, because they have no lower bounds and users do not install them.
.tools/oldest.txt: pyproject.toml | $(UV)
	rm -f $@
	$(UV) pip compile --quiet --python $(PYTHON) --resolution lowest-direct \
		--extra otel --extra postgres --extra s3 --extra tokens -o $@ pyproject.toml

.tools/python$(NEWEST_PYTHON)/bin/python:
	micromamba create --quiet --yes --prefix "$(abspath .tools/python$(NEWEST_PYTHON))" \
		--override-channels --channel conda-forge python=$(NEWEST_PYTHON)

.tools/grpcurl/bin/grpcurl:
	micromamba create --quiet --yes --prefix "$(abspath .tools/grpcurl)" --override-channels \
		--channel conda-forge grpcurl

.tools/vault/bin/vault:
	micromamba create --quiet --yes --prefix "$(abspath .tools/vault)" --override-channels \
		--channel conda-forge vault

.tools/seaweedfs/bin/weed:
	micromamba create --quiet --yes --prefix "$(abspath .tools/seaweedfs)" --override-channels \
		--channel conda-forge seaweedfs

# MCP's conformance suite does not run on Node 20, which is enough for everything else.
.tools/node22/bin/node:
	micromamba create --quiet --yes --prefix "$(abspath .tools/node22)" --override-channels \
		--channel conda-forge nodejs=22

tests/mcp/node/node_modules/.installed: tests/mcp/node/package-lock.json
	cd tests/mcp/node && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

.tools/openapi/.ready:
	$(PYTHON) -m venv --clear .tools/openapi
	.tools/openapi/bin/python -m pip install --quiet --disable-pip-version-check $(OPENAPI_TOOLS)
	@touch $@

.tools/postgresql/bin/postgres:
	micromamba create --quiet --yes --prefix "$(abspath .tools/postgresql)" --override-channels \
		--channel conda-forge postgresql

$(PROTOC)/.ready:
	$(PYTHON) -m venv $(PROTOC)
	$(PROTOC)/bin/python -m pip install --quiet --disable-pip-version-check $(GENERATOR)
	@touch $@
