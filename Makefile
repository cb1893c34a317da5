PREFIX  ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo development)

# Finding only the archive in its first directory, the linker takes libseccomp statically.
export CGO_ENABLED = 1
export CGO_LDFLAGS = -L$(CURDIR)/bin/lib

.PHONY: build

build: bin/lib/libseccomp.a
	go build -trimpath -tags netgo -ldflags '-X main.version=$(VERSION)' -o bin/guard ./cmd/guard

bin/lib/libseccomp.a:
	mkdir -p bin/lib && cp "$$(pkg-config --variable=libdir libseccomp)/libseccomp.a" $@
