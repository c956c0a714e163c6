BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.PHONY: build lint format

# Writes blockhost/server/http/page, which is committed so that installing needs no Node.
build: $(INSTALLED)
	node build.mjs

lint: $(INSTALLED)
	$(BIN)/biome ci --colors=off --error-on-warnings
	$(BIN)/tsc

format: $(INSTALLED)
	$(BIN)/biome check --write

$(INSTALLED): package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
	@touch $@
