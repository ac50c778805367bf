# `make run` and `make test` need only Python 3.11+ and make: they install the rest under .tools and .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadscope

export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: run demo test test-all lint bench models setup

run: $(READY)
	$(BIN)/fernery serve $(ARGS)

demo: $(READY)
	$(BIN)/fernery demo

test: $(READY)
	$(PYTEST) $(ARGS)

# Adds the slow tests and those that need Chromium.
test-all: $(READY)
	$(PYTEST) -m "not cluster" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

models: $(READY)
	$(BIN)/python models/remake.py

setup: $(READY)

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --all-extras --python .tools/bin/python
	$(BIN)/python -m compileall -q app
	touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
