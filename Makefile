VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || echo dev)
COMMIT ?= $(shell git rev-parse --short HEAD 2>/dev/null || echo unknown)
LDFLAGS := -X main.version=$(VERSION) -X main.commit=$(COMMIT)
PREFIX ?= /usr/local
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# The binary is static. Tests and lint use the same setting, so that each package compiles once.
export CGO_ENABLED := 0

.PHONY: build install uninstall dist generate test test-race bench lint demo demo-stop require-go

build: require-go
	go build -ldflags '$(LDFLAGS)' -o bin/damper ./cmd/controller

# Make expands ~ itself, because not every shell expands it in PREFIX=~/.local.
bindir = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))/bin

install: build
	mkdir -p '$(bindir)'
	install -m 755 bin/damper '$(bindir)/damper'

uninstall:
	rm -f '$(bindir)/damper'

DISTFLAGS ?= -trimpath
dist: require-go
	VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' GOFLAGS='$(GOFLAGS) $(DISTFLAGS)' hack/dist $(TARGETS)

# The JSON Schema and the command reference. Tests fail when they are stale.
generate: require-go
	go run ./hack/schema
	go test ./cmd/controller -run CommandReference -update

# ARGS are passed to `go test`, for example: make test ARGS='-run Prune ./test/...'
test: require-go
	hack/test $(or $(ARGS),./...)

test-race: require-go
	CGO_ENABLED=1 DAMPER_RACE=1 hack/test -race $(or $(ARGS),./...)

# ARGS select the subtests, for example: make bench ARGS='-run Airflow/3/core/loopback'
bench: build
	DAMPER_BINARY=$(CURDIR)/bin/damper hack/bench/run $(ARGS)

# In a cache shared by several checkouts, findings have the first checkout's paths, which the exclusion rules do not match.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.lab/lint-cache
lint: require-go
	go vet -tags live,bench $(or $(ARGS),./...)
	linter=$$(hack/lab which golangci-lint) && "$$linter" run $(ARGS)

demo: build
	@hack/demo

demo-stop:
	@hack/demo stop

require-go:
	@command -v go >/dev/null || { echo "go is missing: install Go 1.27 or later from https://go.dev/dl" >&2; exit 1; }
