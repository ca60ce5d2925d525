PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
AI_REVIEW_VERSION := 1.4.0

.PHONY: run test test-unit test-reviewer lint

# Gate the example project. Flags go in ARGS: make run ARGS="--tenant payments"
run: $(VENV)/.installed
	@$(BIN)/goldgate run $(ARGS)

test:
	@$(MAKE) --no-print-directory --jobs 2 $(VENV)/.installed-test test-reviewer
	@sh tests/install-programs.sh
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

# The tests that need no server, browser or container.
test-unit: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses auto tests/unit $(ARGS)

# The unmodified open-source reviewer that the tests run, in an environment of its own.
test-reviewer: $(VENV)/ai-review/.installed-$(AI_REVIEW_VERSION)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "goldgate needs Python 3.15 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(BIN); exit 1; }

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[test]'
	@touch $@ $(VENV)/.installed

$(VENV)/ai-review/.installed-%:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check xai-review==$*
	@touch $@
