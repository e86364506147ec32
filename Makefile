PYTHON ?= python3
BIN := .venv/bin
# The dev tools are installed without bytecode, and the tests start many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick lowest lint wheel

run: .venv/run-ready
	$(BIN)/python -m experiments.run --dataset=wind $(FLAGS)

test: .venv/dev-ready
	$(BIN)/python -m pytest -n 2 --dist worksteal $(FLAGS)

quick: .venv/dev-ready
	$(BIN)/python -m pytest -n 2 --dist worksteal -m quick $(FLAGS)

# pip cannot ask for the lowest versions, so this one environment is made by uv.
lowest: .venv/dev-ready
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --python .venv/lowest --resolution lowest-direct --editable '.[test]'
	.venv/lowest/bin/python -m pytest -n 2 --dist worksteal $(FLAGS)

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel: .venv/dev-ready
	$(BIN)/python -m build --wheel

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@
