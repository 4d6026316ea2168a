PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-all lint kafka benchmarks

run: .venv/core.installed
	$(BIN)/shoal run config.yaml

test: .venv/test.installed
	$(BIN)/pytest -n 3 --dist loadfile -m "not slow"

test-all: .venv/test.installed
	$(BIN)/pytest -n 3 --dist loadfile

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

kafka:
	$(PYTHON) scripts/kafka.py

benchmarks: .venv/benchmarks.installed
	$(BIN)/python -m benchmarks $(ROWS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
