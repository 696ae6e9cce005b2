PYTHON ?= python3
FOLDER ?= my-lessons
BIN := .venv/bin

.PHONY: lab test lint outputs benchmarks

lab: .venv/has-base
	$(BIN)/qlab start "$(FOLDER)"

test: .venv/has-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

outputs: .venv/has-test
	$(BIN)/python tools/record_outputs.py notebooks/*.ipynb

benchmarks: .venv/has-test
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("qlab needs Python 3.11 or newer, and $(PYTHON) is " + sys.version.split()[0] + ". Name another: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable ".[$*]"
	touch $@
