# Everything here but the two lints, peers, a2a-js, mcp-js, otlp-js, test-api, test-cluster, bench and the two dist targets needs only Go.
TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS):$(PATH):/usr/sbin

# The commit's tag, or else its date and hash.
VERSION = $(shell git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || \
	TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h 2>/dev/null || \
	echo v0.0.0)$(if $(shell git status --porcelain 2>/dev/null),+dirty)
TARGETS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.PHONY: build run test race lint verifier lint-js peers a2a-js mcp-js otlp-js soak test-api test-cluster bench dist test-dist clean

build:
	CGO_ENABLED=0 go build -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/anchorlog

run: build
	bin/anchorlog dev .dev

test:
	go test -timeout 30m ./...
	@command -v "$${ANCHORLOG_CHROMIUM:-chromium}" >/dev/null || echo 'Skipped: the tests in Chromium, which need chromium on the PATH, or ANCHORLOG_CHROMIUM.'
	@command -v "$${ANCHORLOG_FIREFOX:-firefox-esr}" >/dev/null || echo 'Skipped: the tests in Firefox, which need firefox-esr on the PATH, or ANCHORLOG_FIREFOX.'
	@command -v litewitness >/dev/null || echo 'Skipped: the tests against other programs, which need "make peers".'
	@test -d $(A2A_JS)/node_modules || echo 'Skipped: the tests of the proxy with the JavaScript A2A SDK, which need "make a2a-js".'
	@test -d $(MCP_JS)/node_modules || echo 'Skipped: the tests of mcp with the JavaScript MCP SDK, which need "make mcp-js".'
	@test -d $(OTLP_JS)/node_modules || echo 'Skipped: the tests of otlp with the JavaScript exporters, which need "make otlp-js".'
	@test -n "$$ANCHORLOG_VECTORS" || echo 'Skipped: the tests on public vectors, which need ANCHORLOG_VECTORS.'
	@echo 'The tests on MariaDB and MinIO are in "make test-cluster".'

race:
	go test -race -short -timeout 30m ./...

lint: $(TOOLS)/golangci-lint
	golangci-lint run ./...
	go vet ./...

# Builds log/verifier/verify.html from the sources beside it.
verifier:
	go generate ./log/verifier

# Needs npm.
lint-js:
	cd log/verifier && npm ci --prefix .lint --ignore-scripts --no-audit --no-fund && \
		.lint/node_modules/.bin/tsc -p .lint && .lint/node_modules/.bin/eslint -c .lint/eslint.config.js --max-warnings 0 src suite
	cd cmd/anchorlog/testdata && $(CURDIR)/log/verifier/.lint/node_modules/.bin/eslint \
		-c $(CURDIR)/log/verifier/.lint/eslint.config.js --rule no-restricted-globals:off --max-warnings 0 *-js/*.js

# Other people's programs, for the interoperability tests, which skip without them.
peers: $(TOOLS)/litewitness $(TOOLS)/omniwitness $(TOOLS)/fsck

# The official JavaScript A2A SDK, for the tests of the proxy, which skip without it. Needs npm, and Node.js 20 or later.
A2A_JS = cmd/anchorlog/testdata/a2a-js
a2a-js:
	npm ci --prefix $(A2A_JS) --ignore-scripts --no-audit --no-fund

# The official JavaScript MCP SDK and its reference server, for the tests of mcp, which skip without them. Needs the same.
MCP_JS = cmd/anchorlog/testdata/mcp-js
mcp-js:
	npm ci --prefix $(MCP_JS) --ignore-scripts --no-audit --no-fund

# OpenTelemetry's JavaScript exporters, for the tests of otlp, which skip without them. Needs the same.
OTLP_JS = cmd/anchorlog/testdata/otlp-js
otlp-js:
	npm ci --prefix $(OTLP_JS) --ignore-scripts --no-audit --no-fund

# 10,000 faults under load: kill -9 of the log, its witnesses and watch, and 100 losses of the log's disk.
# Each of the 50 pieces has its own log, and its number as its seed. To run some: make soak PIECES='3 4'
PIECES = $(shell seq 50)
soak:
	for seed in $(PIECES); do \
		ANCHORLOG_SEED=$$seed ANCHORLOG_KILLS=200 ANCHORLOG_LOST_DISKS=2 \
		go test ./cmd/anchorlog -run '^TestKills$$' -count 1 -v -timeout 1h || exit 1; \
	done

# Compares the exported Go names with those of each release. Needs git.
test-api: $(TOOLS)/apidiff
	.ci/test-api

# Needs mariadbd and minio on the PATH.
test-cluster:
	ANCHORLOG_CLUSTER=1 go test ./log/... ./cmd/anchorlog -run Cluster -count 1 -timeout 30m

# BENCH passes flags, as in: make bench BENCH='-only load,chain'
bench: build $(TOOLS)/rekor-server $(TOOLS)/anchorlog-released
	CGO_ENABLED=0 go build -o bin/ ./cmd/anchorlog-bench
	bin/anchorlog-bench -anchorlog bin/anchorlog $(BENCH)

# Archives, Debian packages and checksums in dist/. Needs GNU tar, zip and dpkg-deb.
# For example: make dist VERSION=v1.2.3 TARGETS=linux/amd64
dist:
	.ci/dist $(VERSION) $(TARGETS)

# Runs the demo from the archive, the package and "go install". Needs Linux and git.
test-dist: dist
	.ci/test-dist $(VERSION)

clean:
	rm -rf bin dist .tools

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(TOOLS)/apidiff:
	GOBIN=$(TOOLS) go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5

$(TOOLS)/litewitness:
	GOBIN=$(TOOLS) go install filippo.io/torchwood/cmd/witnessctl@v0.6.1 filippo.io/torchwood/cmd/litewitness@v0.6.1

$(TOOLS)/omniwitness:
	GOBIN=$(TOOLS) go install github.com/transparency-dev/witness/cmd/omniwitness@v0.0.0-20261210140624-beb422d5c80e

$(TOOLS)/fsck:
	GOBIN=$(TOOLS) go install github.com/transparency-dev/tessera/cmd/examples/posix-oneshot@v1.0.4 github.com/transparency-dev/tessera/cmd/fsck@v1.0.4

$(TOOLS)/anchorlog-released: .ci/releases
	mkdir -p $@.src
	git archive $$(tail -n 1 .ci/releases) | tar -x -C $@.src
	cd $@.src && CGO_ENABLED=0 go build -buildvcs=false -o $@ ./cmd/anchorlog
	rm -r $@.src

$(TOOLS)/rekor-server:
	GOBIN=$(TOOLS) go install github.com/sigstore/rekor-tiles/v2/cmd/rekor-server/posix@v2.3.0
	mv $(TOOLS)/posix $@
