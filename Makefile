PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: lab notebooks demo test slow chaos lint bench

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

slow: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n 2 --dist loadfile -m 'slow and not chaos' $(ARGS)

chaos: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n 2 -m chaos $(ARGS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

lab: $(VENV)/.installed-notebook
	$(BIN)/jupyter lab notebooks $(ARGS)

notebooks: $(VENV)/.installed-notebook
	$(BIN)/python notebooks/execute.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/.installed
