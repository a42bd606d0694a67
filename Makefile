PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test newest lint bench screenshots docs pins

demo: $(VENV)/.app
	$(BIN)/anchor-tui demo

# Tests start Python thousands of times, so keep bytecode even if the shell says not to.
# They often wait, so three workers keep two cores busy.
test: export PYTHONDONTWRITEBYTECODE =
test: lint
	$(BIN)/python -m compileall -q anchor_tui widgets styles
	$(BIN)/pytest -q -n $$(($$(getconf _NPROCESSORS_ONLN) * 3 / 2))

# NEWEST is the path of another Python. It gets the package as a user would.
newest: $(VENV)/.dev
	$(NEWEST) -m venv --clear $(VENV)-newest
	$(VENV)-newest/bin/pip install -q -c constraints.txt .
	ANCHOR_TEST_COMMAND=$(abspath $(VENV)-newest)/bin/anchor-tui $(BIN)/pytest -q tests/test_install.py -k another_python

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: $(VENV)/.dev
	$(BIN)/python -m screenshots

docs: $(VENV)/.dev
	$(BIN)/python -m docs.generate

# Rewrites constraints.txt from the newest versions that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.app
