PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
MANIFESTS := pyproject.toml constraints.txt
PYTEST := -m pytest -n auto --dist loadfile --no-loadscope-reorder
# Without bytecode, each process that the tests start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-oldest check bench lock

run: $(VENV)/.run  ## Serve on http://127.0.0.1:8000; pass flags as ARGS="--port 9000"
	$(BIN)/phasewatch serve $(ARGS)

test: $(VENV)/.develop  ## Run the tests
	$(BIN)/python $(PYTEST) $(ARGS)

# Where the lower bounds in pyproject.toml matter most: formats, numerics, frames and the web stack.
OLDEST_TESTS := tests/files tests/signals tests/monitor tests/research tests/sessions \
	tests/api/test_stream.py tests/api/test_sessions.py tests/api/test_limits.py

test-oldest: $(VENV)/.develop  ## Run those tests with the oldest libraries that we accept
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip install --quiet --python build/oldest --resolution lowest-direct -e '.[test]'
	NUMBA_CACHE_DIR=$(CURDIR)/build/oldest/kernels \
		build/oldest/bin/python $(PYTEST) $(OLDEST_TESTS)

check: $(VENV)/.develop  ## Lint, and check types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench  ## Time every interface beside its peer
	$(BIN)/python -m benchmarks

lock: $(VENV)/.develop  ## Pin the newest versions
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 \
		--extra test --extra check --extra bench --no-header --no-annotate -o constraints.txt pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: $(MANIFESTS) | $(BIN)/python
	$(INSTALL) -e '.[plot,formats]'
	touch $@

$(VENV)/.develop: $(MANIFESTS) | $(BIN)/python
	$(INSTALL) -e '.[test,check]'
	touch $@

$(VENV)/.bench: $(MANIFESTS) | $(BIN)/python
	$(INSTALL) -e '.[bench]'
	touch $@
