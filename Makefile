PYTHON ?= python3
# The build that the tests run on. Override it to choose another, as in `make demo TORCH=torch`.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test lint docs

demo: .venv/with-local
	$(BIN)/calibrant demo

test: .venv/with-dev
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-dev
	$(BIN)/python tools/generate_reference.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-local: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[local]"
	touch $@

.venv/with-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[local,postgres,parquet,azure,bedrock,vertex,dev]"
	touch .venv/with-local $@
