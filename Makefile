# Each target first installs what it needs, into .venv/ and .tools/.

PYTHON ?= $(firstword $(foreach name,python3 python3.11 python3.12 python3.13,$(shell \
	$(name) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $(name))))
WORKERS ?= 2

BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: install tools demo test lint bench docs
.NOTPARALLEL:

install: .venv/installed-dev tools

demo: tools
	$(BIN)/python examples/demo.py

test: lint tools
	$(BIN)/python -m pytest -n $(WORKERS) --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/pyright

bench: install
	set -e; for script in bench/[!_]*.py; do $(BIN)/python $$script; done

docs: .venv/installed
	$(BIN)/python docs/tables.py

tools: .venv/installed
	@$(BIN)/python scripts/install_tools.py

.venv/installed-dev: .venv/installed
	@echo "Installing the test tools and PyTorch, which takes a few minutes"
	$(PIP_INSTALL) -e '.[dev]'
	@touch $@

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) -e .
	@touch $@

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.11 or later is needed; name one with `make PYTHON=...`))
	$(PYTHON) -m venv .venv
