# These JVMs are short-lived, so the optimising compiler costs more than it saves.
QUICK := -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
MVN := MAVEN_OPTS="$(QUICK) $$MAVEN_OPTS" mvn --batch-mode --no-transfer-progress -P develop
SOURCES := pom.xml $(shell find src ../../proto -name '*.java' -o -name '*.proto')

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.PHONY: proto build driver lint format test

# The stubs are not committed: each build generates them.
proto: build

build: target/classpath

driver: target/driver

# The compiler, for which a warning is an error, has checked everything by then.
lint: target/.linted

format:
	$(MVN) --quiet spotless:apply

test: target/classpath
	$(MVN) surefire:test -DargLine="$(QUICK)"

target/classpath: $(SOURCES)
	$(MVN) --quiet package -DskipTests

target/.linted: target/classpath $(shell find example/src -name '*.java')
	$(MVN) --quiet spotless:check
	@touch $@

target/driver: target/classpath
	@printf '#!/bin/sh\nexec java $(QUICK) -cp "%s" blockhost.conformance.Driver\n' "$$(cat $<)" > $@
	@chmod +x $@
