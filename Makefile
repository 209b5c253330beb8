PYTHON ?= python3
WORKERS ?= 4
FUZZ_SECONDS ?= 180
NPM_TOOLS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 \
	@earendil-works/pi-coding-agent@1.10.0 @modelcontextprotocol/conformance@0.2.0-alpha.12 \
	@modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31 tsx@4.23.16
NPM_HOOK_RUNNERS := lint-staged@15.5.2 lefthook@2.3.3
PNPM := pnpm@12.30.1
PRE_COMMIT := pre-commit==4.7.0
GIT_SERVER := mcp-server-git==2026.10.19
NPM_PEERS := cc-safety-net@2.4.5 supergateway@4.0.0 @anthropic-ai/sandbox-runtime@0.0.78
# Without a date, their dependencies float, and one released hours ago may need another that a mirror still lacks.
# Move it forward when a version above is newer.
NPM_INSTALL := npm install --before=2026-12-26 --no-package-lock --no-audit --no-fund
fastmcp := fastmcp==4.2.10
mcp-proxy := mcp-proxy==0.13.0
BIN := .venv/bin
# A seventh of pip's time. It takes a mirror from UV_DEFAULT_INDEX, and not from pip's settings.
# The date keeps a new release of a library, a checker or its stubs from failing a commit that has passed.
PYPI_BEFORE ?= 2027-01-01T00:00:00Z
UV_INSTALL := $(BIN)/uv pip install --quiet --upgrade --exclude-newer $(PYPI_BEFORE)

# uv compiles nothing, so each module must be compiled and saved when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test installs test-all test-landlock soak lint fuzz docs bench bench-rest tools peers

demo: .venv/.installed
	@$(BIN)/barry demo

test: .venv/.developing tools
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal -m 'not thorough'

# Also the slowest tests and the remaining rows of matrices. Every process is a new interpreter, as it is for a user.
test-all: .venv/.developing tools
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal --new-interpreters

# The sandbox's tests with user namespaces refused, less those of what only mounts can do.
test-landlock: .venv/.developing tools
	$(BIN)/pytest -q -n $(WORKERS) --no-user-namespaces -m 'not needs_mounts' tests/e2e/test_sandbox_*.py tests/e2e/test_watcher.py

# Ten minutes under faults. SOAK takes options, such as `--isolate --seed 2`.
soak: .venv/.developing
	@$(BIN)/python -m tests.soak $(SOAK)

# The last commit, from a wheel, an sdist, git and pipx. PYTHONS may name several interpreters.
installs:
	tests/installs.sh $(or $(PYTHONS),$(PYTHON))

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# TARGETS names some of those in tests/fuzz/seeds.py. With none, all run, one after another.
fuzz: .venv/.fuzzing
	@nice $(BIN)/python -m tests.fuzz.run $(FUZZ_SECONDS) $(TARGETS)

# The files that are made from the code. A test fails while one is out of date.
docs: .venv/.installed
	$(BIN)/python -m barry.cli.reference docs/commands.md
	$(BIN)/python -m barry.manifests.schemas schemas

# SUITES names some of those that bench/__main__.py lists. With none, all run.
bench: peers tools
	@$(BIN)/python -m bench $(SUITES)

bench-rest: .venv/.developing tools
	@$(BIN)/python -m bench.masks
	@$(BIN)/python -m bench.runs
	@$(BIN)/python -m bench.console
	@$(BIN)/python -m bench.growth
	@PATH="$(CURDIR)/.tools/temporal/bin:$$PATH" $(BIN)/python -m bench.workers

# Other people's programs, for the tests to drive. Where one can't be had, its tests skip and say so.
# pi and the conformance suite need Node 22 or newer, which micromamba supplies if the machine's is older.
# It supplies Temporal too, afterwards, since two at once would contend for its cache.
tools: $(if $(shell command -v npm),.tools/.installed .tools/hook-runners .tools/pnpm) $(if $(shell command -v micromamba),.tools/node .tools/temporal) .tools/git-server .tools/pre-commit

# What Barry is measured against. The two Python gateways need different versions of the MCP SDK.
peers: .venv/.measuring .peers/.installed .peers/fastmcp .peers/mcp-proxy

# Made only once, since making it again with another Python would leave it half of each.
.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | .venv/bin/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/bin/uv: | .venv/bin/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.developing: pyproject.toml Makefile | .venv/bin/uv
	$(UV_INSTALL) --python .venv --editable '.[dev]'
	@touch .venv/.installed $@

.venv/.measuring: .venv/.developing
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	@touch $@

.venv/.fuzzing: .venv/.developing
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[fuzz]'
	@touch $@

.peers/.installed: Makefile
	$(NPM_INSTALL) --prefix .peers $(NPM_PEERS)
	@touch $@

.peers/fastmcp .peers/mcp-proxy:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --disable-pip-version-check $($(@F)) || (rm -rf $@; false)

.tools/.installed: Makefile
	$(NPM_INSTALL) --prefix .tools $(NPM_TOOLS)
	@touch $@

.tools/node:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --channel conda-forge --override-channels 'nodejs>=22'

.tools/temporal: | .tools/node
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --channel conda-forge --override-channels temporalio-cli

.tools/git-server: | .venv/bin/uv
	$(PYTHON) -m venv --without-pip $@
	$(UV_INSTALL) --python $@ $(GIT_SERVER) || (rm -rf $@; false)

.tools/pre-commit: | .venv/bin/uv
	$(PYTHON) -m venv --without-pip $@
	$(UV_INSTALL) --python $@ $(PRE_COMMIT) || (rm -rf $@; false)

.tools/pnpm:
	$(NPM_INSTALL) --prefix $@ $(PNPM) || (rm -rf $@; false)

.tools/hook-runners:
	$(NPM_INSTALL) --ignore-scripts --prefix $@ $(NPM_HOOK_RUNNERS) || (rm -rf $@; false)
