# Needs go on PATH, and the project's .venv, which `make bench` in the root sets up.
ROOT := $(abspath ..)
PYTHON := $(ROOT)/.venv/bin/python
TOOLS := $(ROOT)/.tools/bench
PEERS := $(TOOLS)/peers

.DEFAULT_GOAL := help
.PHONY: help bench load build report lint lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-8s %s\n", $$1, $$2 }' Makefile

bench: build $(PEERS)/.ready ## Measure; ARGS=--help lists the flags
	@cd .. && "$(PYTHON)" -m benchmarks $(ARGS)

load: build ## Run the load generator alone; ARGS=-help lists the flags
	@"$(TOOLS)/load" $(ARGS)

report: ## Write the docs' tables and chart again from results.json
	cd .. && "$(PYTHON)" -m benchmarks.publish

build:
	@cd load && go build -o "$(TOOLS)/load" .

lint: ## Check the load generator; the root's `make lint` checks the Python
	@files=$$(gofmt -l load) && test -z "$$files" || { echo "run gofmt -w on: $$files"; exit 1; }
	cd load && go vet ./...

lock: ## Resolve requirements.txt again, at blockhost's versions of what both use
	"$(PYTHON)" -m pip install --quiet --disable-pip-version-check uv
	"$(PYTHON)" -m uv pip compile --quiet --no-annotate --python-version 3.11 \
		--custom-compile-command "make lock" -c ../requirements.lock -o requirements.txt requirements.in

$(PEERS)/.ready: requirements.txt
	"$(PYTHON)" -m venv --clear "$(PEERS)"
	"$(PEERS)/bin/python" -m pip install --quiet --disable-pip-version-check -r requirements.txt
	@touch $@
