PYTHON ?= python3
CLAUDE_CODE := @anthropic-ai/claude-code@2.1.358
BIN := .venv/bin

.PHONY: demo test lint bench tools

demo: .venv/.installed
	@$(BIN)/barry demo

test: .venv/.developing tools
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	@$(BIN)/python -m bench.guards

# Without npm, the tests that drive a real harness skip and say so.
tools: $(if $(shell command -v npm),.tools/.installed)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.developing: .venv/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

.tools/.installed: Makefile
	npm install --prefix .tools --no-package-lock --no-audit --no-fund $(CLAUDE_CODE)
	@touch $@
