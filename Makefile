ifeq ($(OS),Windows_NT)
$(error sweep runs on Linux and on Apple Silicon; on Windows, run it under WSL 2)
endif

# The first interpreter that is recent enough. The python3 of macOS is 3.9.
CANDIDATES := python3 python3.13 python3.12 python3.11 python3.14
IS_RECENT := import sys; sys.exit(sys.version_info < (3, 11))
FOUND = $(shell for name in $(CANDIDATES); do $$name -c '$(IS_RECENT)' 2>/dev/null && echo $$name && break; done)
PYTHON ?= $(or $(FOUND),$(error sweep needs Python 3.11 or later; install it, or give its path as PYTHON=...))
BIN := .venv/bin

.PHONY: run test lint docs figures bench gpu accuracy wheel

run: .venv/installed
	$(BIN)/python -m sweep run hypotheses $(ARGS)

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python -m mkdocs build

figures: .venv/installed
	$(BIN)/python -m benchmarks.figures

bench: benchmarks/.venv/installed
	benchmarks/.venv/bin/python -m benchmarks $(ARGS)

gpu: benchmarks/.venv/installed
	benchmarks/.venv/bin/python -m benchmarks.gpu

accuracy: .venv/installed
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

wheel: .venv/installed
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

.venv/installed: pyproject.toml
	@$(PYTHON) -I sweep/platforms.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

benchmarks/.venv/installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv benchmarks/.venv
	benchmarks/.venv/bin/python -m pip install --quiet --editable '.[dev]' --requirement benchmarks/requirements.txt
	touch $@
