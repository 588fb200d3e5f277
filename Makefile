PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
MANIFESTS := pyproject.toml constraints.txt clients/python/pyproject.toml

.PHONY: run test check bench lock

run: $(VENV)/.run  ## Serve on http://127.0.0.1:8000; pass flags as ARGS="--port 9000"
	$(BIN)/phasewatch serve $(ARGS)

test: $(VENV)/.develop  ## Run the tests
	$(BIN)/python -m pytest $(ARGS)

check: $(VENV)/.develop  ## Lint, and check types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench  ## Time every interface beside its peer
	$(BIN)/python -m benchmarks

lock:  ## Pin the newest versions; needs uv
	uv pip compile --quiet --upgrade --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate -o constraints.txt pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: $(MANIFESTS) | $(BIN)/python
	$(INSTALL) -e '.[plot,formats]' -e clients/python
	touch $@

$(VENV)/.develop: $(MANIFESTS) | $(BIN)/python
	$(INSTALL) -e '.[test,check]' -e clients/python
	touch $@

$(VENV)/.bench: $(MANIFESTS) | $(BIN)/python
	$(INSTALL) -e '.[bench]' -e clients/python
	touch $@
