PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint reference

demo: $(VENV)/.has-core
	$(BIN)/pdjax demo

# The tests spend most of their time compiling, and a third of that in LLVM's optimiser.
TEST_XLA_FLAGS ?= --xla_backend_optimization_level=0

test: $(VENV)/.has-test
	XLA_FLAGS="$(TEST_XLA_FLAGS)" $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.has-docs
	$(BIN)/python docs/build_reference.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
