BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.PHONY: install proto build pack driver lint format test

install: $(INSTALLED)

proto: $(INSTALLED)
	$(BIN)/buf generate

build: dist/index.js

pack: build
	npm pack --ignore-scripts --silent

driver: build/.compiled

# The compiler, which is strict, has checked the sources and the tests by then.
lint: build/.compiled
	$(BIN)/biome ci --error-on-warnings

format: $(INSTALLED)
	$(BIN)/biome check --write

test: build/.compiled
	node --test --test-timeout=120000 build/*.test.js

$(INSTALLED): package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

dist/index.js: $(INSTALLED) tsconfig.json $(shell find src -name '*.ts')
	rm -rf dist
	$(BIN)/tsc

build/.compiled: dist/index.js $(wildcard test/*)
	rm -rf build
	$(BIN)/tsc -p test
	@touch $@
