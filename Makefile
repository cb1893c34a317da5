PREFIX  ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo development)
TOOLS   ?= bin/tools
LIB     ?= $(CURDIR)/bin/lib
LINT    := bin/golangci-lint-v2.15.0
NFPM    := bin/nfpm-v2.48.0
ARCHES  ?= amd64 arm64

# The linker finds only the archive in $(LIB), so it takes libseccomp statically.
export CGO_ENABLED = 1
export CGO_LDFLAGS = -L$(LIB)
BUILD := go build -trimpath -tags netgo

.PHONY: build run test lint fuzz bench manual install package tools clean

build: $(LIB)/libseccomp.a
	$(BUILD) -ldflags '-X main.version=$(VERSION)' -o bin/guard ./cmd/guard

$(LIB)/libseccomp.a:
	@deploy/setup build
	@deploy/setup libseccomp $(LIB)

run: build
	@if [ -n "$$CMD" ]; then exec sh -c "exec bin/guard run -- $$CMD"; \
	elif command -v claude >/dev/null; then exec bin/guard run -- claude; \
	else echo "Claude Code is not installed, so here is a sample."; exec bin/guard sample; fi

# Property tests draw the same inputs each time, so that a failure repeats.
RAPID_SEED ?= 1

test: build
	@deploy/setup test
	RAPID_SEED=$(RAPID_SEED) RAPID_NOFAILFILE=true go test -trimpath -tags netgo -count=1 -timeout 14m ./...

lint: $(LIB)/libseccomp.a $(LINT)
	go vet ./...
	$(LINT) run ./...

$(LINT):
	CGO_ENABLED=0 GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$@))
	mv bin/golangci-lint $@

fuzz: $(LIB)/libseccomp.a
	@for package in $$(go list ./...); do for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(or $(FUZZTIME),30s) $$package || exit; done; done

bench: build
	@deploy/setup test
	go run ./test/bench $(ROWS)
	$(if $(ROWS),,go test -run '^$$' -bench . ./policy/... ./audit ./supervisor/config ./supervisor/program)

# Man pages and completions, in bin/share.
manual: build
	rm -rf bin/share && mkdir -p bin/share/man
	bin/guard manual bin/share/man "$$(git log -1 --format=%cs 2>/dev/null || date +%F)"
	for shell in bash zsh fish; do bin/guard completion $$shell >bin/share/$$shell || exit; done

install: manual
	deploy/stage bin/guard '$(DESTDIR)' '$(PREFIX)'

package: manual $(NFPM)
	deploy/package/build $(NFPM) '$(VERSION)' $(ARCHES)

$(NFPM):
	CGO_ENABLED=0 GOBIN=$(CURDIR)/bin go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(lastword $(subst -, ,$@))
	mv bin/nfpm $@

# What the tests and the benchmarks run.
tools: $(LIB)/libseccomp.a $(patsubst test/programs/%.c,$(TOOLS)/%,$(wildcard test/programs/*.c))
	$(BUILD) -o $(TOOLS)/ ./cmd/guard ./test/api ./test/world
	CGO_ENABLED=0 $(BUILD) -o $(TOOLS)/ ./test/client

$(TOOLS)/%: test/programs/%.c
	@mkdir -p $(TOOLS)
	$(CC) -O1 -static -pthread -Wall -Wno-unused-result -o $@ $<

clean:
	rm -rf bin

# The slow suites.
-include test/*/targets.mk
